#include <gmock/gmock.h>

#include "tests/frontend/evaluation.h"

namespace polywell::test {
namespace {

using frontend::GraphFile;
using frontend::SizeValues;
using testing::ElementsAre;
using testing::HasSubstr;

std::string repeated(const std::string& text, int times) {
  std::string result;
  for (int k = 0; k < times; ++k) result += text;
  return result;
}

TEST(GraphFile, ReadsFilesAsPeopleSaveThem) {
  const char* const spellings[] = {
      "input x: f32[2] = tensor([1, 2])\ny = x * 2\noutput y\n",
      "\xEF\xBB\xBFinput x: f32[2] = [1, 2]\r\n\r\ny = x * 2\r\noutput y",
      "input x: f32[2] = [1, 2]\ry = x * 2\routput y\r",
      "\tinput\tx:float32[2,] = tensor([1, 2,],)  # größe\n  y=x*2\noutput y,\n",
      "input x: bfloat16[2] = [1, 2]\ny = sum(x[None], 0, keepdim=False) * (True + 1)\noutput y",
      "input x: f32[2] = [1, 2]\ny = (x  # a comment\n  * 2\n)\noutput y",
      "input x: f32[2] = [1, 2]\ny = x * \\\n 0x2 + 1_0 - 1e+1 + .0 - 0b0\noutput y",
      "input float: f32[2] = [1, 2]\ninput input: int = 2\noutput = float * input\noutput output",
      "size N = 1\nM = 2 * N\ninput x: f32[M] = arange(M) + 1\nx = x * size(x, 0)\noutput x",
      "input x: f32[2] = [1, 2]\na, b = x, chunk(x, 1)\nupdate x = a + b[-1]\noutput x",
      "input x: f32[2] = [1, 2]\nforeach_add_(foreach_mul_([x], 4), [x], alpha=-2)",
  };
  for (const char* text : spellings) {
    const HostTensors results = results_of(text);
    ASSERT_EQ(results.size(), 1) << text;
    EXPECT_THAT(results[0].values(), ElementsAre(2, 4)) << text;
  }
}

TEST(GraphFile, NamesTheLineAndTheCauseOfAMistake) {
  const std::pair<std::string, const char*> cases[] = {
      {"y = (x +\n 1", "graph.pw:2: this '(' is never closed"},
      {"y = x +", "graph.pw:2: expected a value, got the end of the line"},
      {"y = x x", "graph.pw:2: expected the end of the line, got 'x'"},
      {"y = [x,\n x)", "graph.pw:3: expected ',' or ']', got ')'"},
      {"y = x $ 1", "graph.pw:2: unexpected character '$'"},
      {"y = x \xC3\x97 2", "graph.pw:2: unexpected byte 0xc3"},
      {std::string("y = \0", 5), "graph.pw:2: unexpected byte 0x00"},
      {"y = gelu(x, 'tanh)", "graph.pw:2: this string is never closed"},
      {"y = 12abc", "graph.pw:2: '12abc' is not a number"},
      {"y = 99999999999999999999", "out of the range of i64"},
      {"y = 2 ** 64", "graph.pw:2: the result is out of the range of i64"},
      {"y = 1 // 0", "graph.pw:2: division by zero"},
      {"y = 0 < x < 1", "comparisons cannot be chained"},
      {"y = x.sum()", "there are no methods"},
      {"y = sum(dim=0, x)", "a positional argument follows a keyword argument"},
      {"total = x\ny = (1 +\n totl)", "graph.pw:4: unknown name 'totl'; did you mean 'total'?"},
      {"a, b, c = chunk(x, 2)", "graph.pw:2: expected 3 values to unpack, got a list of 2"},
      {"y = chunk(x, 2)[2]", "index 2 is outside a list of 2"},
      {"y = x[0, 0]", "too many indices"},
      {"inptu w: f32[2]", "graph.pw:2: unknown statement 'inptu'; did you mean 'input'?"},
      {"input w: f33[2]", "graph.pw:2: unknown dtype 'f33'"},
      {"input w: f32[-1]", "graph.pw:2: the shape [-1] has a negative size"},
      {"input x: f32[2]", "graph.pw:2: 'x' is already declared"},
      {"size N = -1", "graph.pw:2: N = -1 is not from 0 to 2^48"},
      {"input w: f32[2] = ones(3)\noutput w",
       "graph.pw:2: the shape [3] does not broadcast to [2]"},
      {"y = x\nupdate y = x", "graph.pw:3: 'y' is no input"},
      {"update x = x + 1\nx = x * 2\noutput x", "graph.pw:4: 'x' already names the result of its"},
      {"input n: i64[2]\nforeach_mul_([n], 0.5)",
       "a result of f32 cannot be written in place to i64"},
      {"output y", "graph.pw:2: unknown name 'y'"},
      {"output x, x", "graph.pw:2: 'x' is already an output"},
      {"y = chunk(x, 2)\noutput y",
       "graph.pw:3: expected a tensor or a number for 'y', got a list"},
      {"y = x", "graph.pw: the graph has no output and no update"},

      {"y = " + repeated("(", 100000), "nesting passes the limit of 1000"},
      {"y = " + repeated("-", 100000) + "x", "nesting passes the limit of 1000"},
      {"y = x" + repeated(" + x", 100000), "nesting passes the limit of 1000"},
      {"y = zeros([1" + repeated(", 1", 16) + "])", "17 axes pass the limit of 16"},
      {"y = zeros([2 ** 40, 2 ** 40])", "passes the limit of 2^48 elements"},
      {"y = repeat(zeros(2 ** 40), 2 ** 40)", "passes the limit of 2^60"},
      {"y = split(zeros(2 ** 40), 1)", "passes the limit of 1000000 values"},
      {"size N = 9\n" + repeated("N = N * N\n", 99), "passes the limit of 2^60"},
      {"size N = 9\n" + repeated("N = N * N % 7 + N // 3\n", 99), "passes the limit of 200 terms"},
      {"a = 0\n" + repeated("a = [a, a]\n", 99), "lists pass the limit"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(error_of([&] { results_of("input x: f32[4]\n" + text); }), HasSubstr(message));
  }
  EXPECT_THAT(error_of([] { GraphFile::parse("\xFF\xFEs"); }), HasSubstr("UTF-16"));
  EXPECT_THAT(error_of([] { GraphFile::read("no/such.pw"); }),
              HasSubstr("no/such.pw: cannot read"));
  EXPECT_THAT(error_of([] { GraphFile::read("."); }), HasSubstr("directory"));
}

TEST(GraphFile, SolvesSizesFromOverridesThenShapesThenDefaults) {
  const GraphFile file = GraphFile::parse(R"(size N = 7
size G = 4
size K = 3
size H = 2 * N
input x: f32[N, G * K, 2 * H + 1]
input w: f32[K]
output x)");
  const auto solved = [&](const SizeValues& overrides,
                          const std::map<std::string, std::vector<int64_t>>& shapes) {
    const SizeValues sizes = file.solve_sizes(overrides, shapes);
    return std::vector{sizes.at("N"), sizes.at("G"), sizes.at("K"), sizes.at("H")};
  };
  EXPECT_THAT(solved({}, {}), ElementsAre(7, 4, 3, 14));
  EXPECT_THAT(solved({{"N", 1}}, {}), ElementsAre(1, 4, 3, 2));
  EXPECT_THAT(solved({}, {{"x", {0, 20, 3}}}), ElementsAre(0, 4, 5, 1));
  EXPECT_THAT(solved({}, {{"x", {5, 20, 9}}, {"w", {2}}}), ElementsAre(5, 10, 2, 4));
  EXPECT_THAT(solved({{"G", 20}}, {{"x", {5, 20, 9}}}), ElementsAre(5, 20, 1, 4));
  EXPECT_THAT(solved({}, {{"x", {5, 9, 9}}}), ElementsAre(5, 3, 3, 4));

  EXPECT_THAT(error_of([&] { solved({}, {{"x", {5, 20, 8}}}); }),
              HasSubstr("graph.pw:5: input 'x' has the shape [5, 20, 8], but is declared as "
                        "[N, G * K, 2 * H + 1]"));
  EXPECT_THAT(error_of([&] { solved({{"K", 3}}, {{"w", {2}}}); }), HasSubstr("declared as [3]"));
  EXPECT_THAT(error_of([&] { solved({}, {{"w", {3, 1}}}); }), HasSubstr("the shape [3, 1]"));
  EXPECT_THAT(error_of([&] { solved({{"NN", 1}}, {}); }), HasSubstr("no size 'NN'; did you mean"));
  EXPECT_THAT(error_of([&] { solved({}, {{"z", {1}}}); }), HasSubstr("no input 'z'"));
}

TEST(GraphFile, GivesExamplesOfTheDeclaredTypes) {
  const HostTensors examples = examples_of(GraphFile::parse(R"(size N = 500
input a: bf16[N]
input b: bf16[N]
input digits: u8[N]
input coins: bool[N]
input wide: i16[2, 2] = tensor([1.9, -3])
input rate: float = 0.1
input steps: int = N + 1)"));
  EXPECT_EQ(examples[0].dtype, bf16);
  EXPECT_NE(examples[0].bytes, examples[1].bytes);
  EXPECT_EQ(std::ranges::max(examples[2].values()), 9);
  EXPECT_NEAR(std::ranges::count(examples[3].values(), 1), 250, 50);
  EXPECT_THAT(examples[4].values(), ElementsAre(1, -3, 1, -3));
  EXPECT_THAT(examples[5].values(), ElementsAre(0.1));
  EXPECT_THAT(examples[6].values(), ElementsAre(501));
  EXPECT_EQ(examples[6].dtype, i64);
}

}  // namespace
}  // namespace polywell::test
