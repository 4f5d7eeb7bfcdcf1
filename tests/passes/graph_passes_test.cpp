#include <gmock/gmock.h>

#include "frontend/graph_file.h"
#include "passes/arithmetic.h"
#include "passes/simplify.h"
#include "support/overloaded.h"

namespace polywell::passes {
namespace {

constexpr std::string_view kInputs = R"(size N = 6
input x: f32[N, 8]
input z: f32[N, 8]
input h: bf16[N, 8]
)";

ir::Graph simplified(const std::string& expression) {
  const std::string text = std::string(kInputs) + "y = " + expression + "\noutput y";
  return simplify(frontend::GraphFile::parse(text).trace().graph);
}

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

TEST(ContractProducts, TakesOnlyProductsWithOneUse) {
  for (const auto& [expression, ops] : Cases{
           {"x * z + x", "fma"},
           {"x - x * z", "neg fma"},
           {"x * z - z * x", "mul sub"},
           {"h * h + h", "cast mul cast cast add cast"},
       }) {
    EXPECT_EQ(ops_of(contract_products(simplified(expression))), ops) << expression;
  }
}

TEST(RelaxPrecision, NeedsEveryPathToEndNarrow) {
  for (const auto& [expression, ops] : Cases{
           {"exp(x)", "exp"},
           {"cast(exp(x) * z, bf16)", "exp.fast mul cast"},
           {"cast(floor(exp(x)), bf16)", "exp floor cast"},
           {"cast(x / z, bf16)", "div cast"},
           {"cast(x / sum(z), bf16)", "sum view reciprocal mul cast"},
       }) {
    EXPECT_EQ(ops_of(relax_precision(simplified(expression))), ops) << expression;
  }
}

}  // namespace
}  // namespace polywell::passes
