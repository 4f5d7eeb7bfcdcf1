#include <gmock/gmock.h>

#include "ir/kernel/kernel.h"
#include "polywell/error.h"

namespace polywell::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(GraphVerifier, RefusesMalformedNodes) {
  Graph graph;
  const NodeId x = graph.add_input("x", f32, {4, 6});
  const NodeId half = graph.add_input("half", f16, {4, 6});
  const std::pair<Node, std::string> cases[] = {
      {{Map{ScalarOp::Add}, f32, {4, 6}, {x}}, "number of operands"},
      {{Map{ScalarOp::Add}, f32, {4, 6}, {half, x}}, "dtypes differ"},
      {{Map{ScalarOp::Exp}, f16, {4, 6}, {half}}, "domain"},
      {{Map{ScalarOp::Exp}, f32, {6, 4}, {x}}, "shape"},
      {{Reduce{Combiner::Sum, {2}}, f32, {4}, {x}}, "in range"},
      {{Reindex{{Expr::axis(1, 4), 0}}, f32, {4}, {x}}, "axis that the node lacks"},
      {{Map{ScalarOp::Neg}, f32, {4, 6}, {7}}, "before their users"},
  };
  for (const auto& faulty : cases) {
    EXPECT_THAT([&] { graph.add(faulty.first); },
                ThrowsMessage<InternalError>(HasSubstr(faulty.second)));
  }
}

TEST(GraphPrinter, ShowsOneNodeALine) {
  Graph graph;
  const Expr n = graph.sizes.symbol("N", 5);
  const NodeId x = graph.add_input("x", f32, {n, 6});
  graph.outputs.push_back({"y", graph.add({Reduce{Combiner::Max, {1}}, f32, {n}, {x}})});
  EXPECT_EQ(to_string(graph),
            "%0: f32[N, 6] = input 0 strides [6, 1] aligned 16  # x\n"
            "%1: f32[N] = max over [1] (%0)\n"
            "output y = %1 aligned 16\n");
}

/// if (true) { %2 = 0 }, then a loop that runs `count` times.
Kernel loop_after_branch(ValueId count) {
  return {.name = "k",
          .values = {{.opcode = Opcode::Constant, .type = {boolean}, .number = {boolean, 1}},
                     {.opcode = Opcode::If, .type = {.lanes = 0}, .operands = {0}, .body = {2}},
                     {.opcode = Opcode::Constant, .type = {i32}, .number = {i32}},
                     {.opcode = Opcode::BlockId, .type = {i32}},
                     {.opcode = Opcode::Loop, .type = {i32}, .operands = {count}}},
          .body = {0, 1, 3, 4}};
}

TEST(KernelVerifier, ChecksScopesAndTypes) {
  EXPECT_NO_THROW(verify(loop_after_branch(3)));
  EXPECT_THAT([] { verify(loop_after_branch(2)); },
              ThrowsMessage<InternalError>(HasSubstr("scope")));
  EXPECT_THAT([] { verify(loop_after_branch(0)); },
              ThrowsMessage<InternalError>(HasSubstr("type")));
  EXPECT_THAT(to_string(loop_after_branch(3)), HasSubstr("  if (%0)\n    %2: i32 = constant 0\n"));
}

}  // namespace
}  // namespace polywell::ir
