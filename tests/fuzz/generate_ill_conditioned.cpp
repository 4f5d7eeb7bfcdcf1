// Graphs in which every op is correctly rounded, so that any implementation that keeps to the
// written ops gives the same values. All inputs draw from one short list of awkward numbers, which
// makes equal operands common. A contraction or a reciprocal then shows in the result.

#include <fmt/format.h>

#include "tests/fuzz/case.h"

namespace polywell::test {
namespace {

const std::vector<std::string> kAwkwardNumbers = {
    "0.1",  "0.7",   "1.3",       "3.0",       "7.0",     "49.0",  "255.0", "-255.0", "254.0",
    "0.0",  "1.0",   "-1.0",      "1.0000001", "0.99999", "1e-39", "3e-39", "1e-20",  "1e19",
    "3e38", "-3e38", "16777215.", "65504.0",   "1 / 3",   "-0.1",  "1e-45", "inf"};

// {0} to {2} are values, {3} is an awkward number, {4} an axis and {5} a float dtype. The sign of a
// zero that a maximum gives depends on the order of its operands, so maxima are of magnitudes.
const std::vector<std::string> kLines = {"{0} + {1}",
                                         "{0} - {1}",
                                         "{0} * {1}",
                                         "{0} / {1}",
                                         "sqrt({0})",
                                         "{0} * {1} + {2}",
                                         "{2} - {0} * {1}",
                                         "{0} * {0} - {1} * {1}",
                                         "sqrt({0} * {0} - {1} * {1})",
                                         "{0} * {3} - {1} * {3}",
                                         "{0} / {3}",
                                         "1 - {0} / {3}",
                                         "{0} / rate",
                                         "{0} * rate + {1}",
                                         "reciprocal({0})",
                                         "{0} / amax(abs({1}), {4}, true)",
                                         "{0} / narrow({1}, {4}, 0, 1) - 1",
                                         "{0} / size({0}, {4})",
                                         "floor({0} / {1})",
                                         "where({0} * {1} < {2}, {0}, -{1})",
                                         "flip({0}, [{4}]) * {1} - {0}",
                                         "cast({0}, {5})",
                                         "cast({0}, {5})",
                                         "cast(sqrt({0}), {5})",
                                         "cast({0} / amax(abs({0})), {5})",
                                         "cast({0} / {3}, {5})"};

const std::vector<std::string> kFloats = {"f32", "f32", "f32", "bf16", "f16", "f64"};

}  // namespace

Case generate_ill_conditioned(uint64_t seed) {
  Dice dice(seed);
  std::vector<std::string> numbers(2 + dice.below(7));
  for (std::string& number : numbers) number = dice.pick(kAwkwardNumbers);
  const auto any_number = [&] { return "(" + dice.pick(numbers) + ")"; };

  Case made{.is_exact = true};
  const int rows = dice.pick<int>({1, 3, 8, 33});
  const int width = dice.pick<int>({2, 7, 64, 200, 1031});
  made.text =
      fmt::format("size A = {}\nsize B = {}\ninput rate: float = {}\n", rows, width, any_number());
  int values = 0;
  for (const int inputs = 2 + dice.below(2); values < inputs; ++values) {
    made.text += fmt::format(
        "input v{}: {}[A, B] = reshape(index_select(tensor([{}], f64), 0, randint({}, [A * B])), "
        "[A, B])\n",
        values, dice.pick(kFloats), fmt::join(numbers, ", "), numbers.size());
  }
  for (const int end = values + 2 + dice.below(6); values < end; ++values) {
    const auto any_value = [&] { return fmt::format("v{}", dice.below(values)); };
    // Braces fix the order in which the dice are thrown.
    const std::string words[] = {dice.one_in(2) ? fmt::format("v{}", values - 1) : any_value(),
                                 any_value(),
                                 any_value(),
                                 any_number(),
                                 std::to_string(dice.below(2)),
                                 dice.pick(kFloats)};
    made.text += fmt::format("v{} = ", values) + fmt::format(fmt::runtime(dice.pick(kLines)),
                                                             words[0], words[1], words[2], words[3],
                                                             words[4], words[5]);
    made.text += values + 1 == end || dice.one_in(4) ? fmt::format("\noutput v{}\n", values) : "\n";
  }
  choose_setting(made, dice);
  return made;
}

}  // namespace polywell::test
