#include <gmock/gmock.h>

#include "frontend/graph_file.h"
#include "passes/graph/contraction.h"
#include "passes/graph/precision.h"
#include "passes/graph/simplify.h"
#include "support/overloaded.h"

namespace polywell::passes {
namespace {

constexpr std::string_view kInputs = R"(size N = 6
input x: f32[N, 8]
input z: f32[N, 8]
input h: bf16[N, 8]
)";

ir::Graph traced(const std::string& expression) {
  const std::string text = std::string(kInputs) + "y = " + expression + "\noutput y";
  return frontend::GraphFile::parse(text).trace().graph;
}

ir::Graph simplified(const std::string& expression) { return simplify(traced(expression)); }

/// All but the inputs, in order.
std::string ops_of(const ir::Graph& graph) {
  std::string text;
  for (const ir::Node& node : graph.nodes) {
    text += match(
        node.operation,
        [](const ir::Map& map) {
          return " " + std::string(info(map.op).name) +
                 (map.precision == ir::Precision::Fast ? ".fast" : "");
        },
        [](const ir::Reduce& reduce) { return " " + std::string(name_of(reduce.combiner)); },
        [](const ir::Reindex&) { return std::string(" view"); },
        [](const ir::Constant&) { return std::string(" constant"); },
        [](const auto&) { return std::string(); });
  }
  return text.empty() ? text : text.substr(1);
}

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

TEST(Simplify, RemovesOnlyWhatChangesNoBit) {
  for (const auto& [expression, ops] : Cases{
           {"exp(x) * exp(x)", "exp mul"},
           {"(x + z) * (z + x)", "add mul"},
           {"x * (full([8], 3.0) - 2)", ""},
           {"x + 0.0", "constant add"},
           {"x / 4", "constant mul"},
           {"x / 3", "constant div"},
           {"cast(cast(h, f32), bf16)", ""},
           {"cast(cast(x, bf16), f32)", "cast cast"},
           {"transpose(transpose(x, 0, 1), 0, 1)", ""},
           {"reshape(reshape(x, [-1]), [N, 8])", ""},
           {"slice(flip(x, [1]), 1, 2, 5)", "view"},
           {"sum(unsqueeze(x, 1), dim=1)", ""},
           {"sum(slice(x, 1, 0, 0), dim=1)", "constant"},
       }) {
    EXPECT_EQ(ops_of(simplified(expression)), ops) << expression;
  }
}

TEST(Contraction, StaysWithinOneOpByDefault) {
  for (const auto& [expression, ops] : Cases{
           {"x * z + x", "mul add"},
           {"addcmul(x, x, z)", "fma"},
           {"sub(x, z, alpha=3)", "constant neg fma"},
           {"addcmul(x, x, z) - (x + x * z)", "fma mul add sub"},
       }) {
    const std::string got = ops_of(simplify(contract_within_ops(traced(expression))));
    EXPECT_THAT(got, testing::EndsWith(ops)) << expression;
  }
}

TEST(Contraction, TakesOnlyProductsWithOneUse) {
  for (const auto& [expression, ops] : Cases{
           {"x * z + x", "fma"},
           {"x - x * z", "neg fma"},
           {"x * z - z * x", "mul sub"},
           {"h * h + h", "cast mul cast cast add cast"},
       }) {
    EXPECT_EQ(ops_of(contract_everywhere(simplified(expression))), ops) << expression;
  }
}

TEST(Precision, IsRelaxedOnlyWhereNothingMagnifiesTheError) {
  for (const auto& [expression, ops] : Cases{
           {"exp(x)", "exp"},
           {"cast(exp(x) * z, bf16)", "exp.fast mul cast"},
           {"cast(exp(x) + abs(z), bf16)", "exp.fast abs add cast"},
           {"cast(exp(x) + z, bf16)", "exp add cast"},
           {"cast(z - exp(x), bf16)", "exp sub cast"},
           {"cast(sum(tanh(x), 1), bf16)", "tanh sum cast"},
           {"cast(sum(sigmoid(x), 1), bf16)", "sigmoid.fast sum cast"},
           {"cast(floor(exp(x)), bf16)", "exp floor cast"},
           {"cast(exp(exp(x)), bf16)", "exp exp.fast cast"},
           {"cast(atanh(tanh(x)), bf16)", "tanh atanh cast"},
           {"cast(exp(x), bf16) < h", "exp cast cast cast lt"},
           {"cast(exp(x), bf16) - h", "exp cast cast cast sub cast"},
           {"cast(sqrt(x), bf16)", "sqrt cast"},
           {"cast(exp(x) ** 8, bf16)", "exp.fast mul mul mul cast"},
           {"cast((exp(x) ** 8) ** 8, bf16)", "exp mul mul mul mul mul mul cast"},
       }) {
    EXPECT_EQ(ops_of(approximate_below_rounding(simplified(expression))), ops) << expression;
  }
}

TEST(Precision, AllowsAReciprocalOnlyUnderAnApproximateDividendAndInRange) {
  for (const auto& [expression, has_reciprocal] : {
           std::pair("cast(softmax(x, 1), bf16)", true),
           {"cast(exp(x) / 3, bf16)", true},
           {"softmax(x, 1)", false},
           {"cast(x / 255, f16)", false},
           {"cast(x / sum(z), bf16)", false},
           {"cast(exp(x) / 1e-39, bf16)", false},
           {"cast(exp(x) / sum(exp(x), 1, true), bf16)", false},
           {"cast(exp(x) / sum(exp(x - amax(x, 0, true)), 1, true), bf16)", false},
       }) {
    const std::string ops = ops_of(approximate_below_rounding(simplified(expression)));
    EXPECT_EQ(ops.find("reciprocal") != std::string::npos, has_reciprocal) << expression;
  }
}

TEST(Precision, FastMathRelaxesEverything) {
  EXPECT_EQ(ops_of(approximate_everywhere(simplified("sqrt(z - exp(x)) / x / 3"))),
            "exp.fast sub sqrt.fast div.fast constant reciprocal mul");
}

}  // namespace
}  // namespace polywell::passes
