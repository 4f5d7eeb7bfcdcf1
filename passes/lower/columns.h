#pragma once

#include <vector>

#include "passes/lower/exchange.h"
#include "passes/lower/tile.h"

namespace polywell::passes {

/// Reductions down the columns, in a kernel that works row by row. Each block strides over its rows
/// and leaves its share of every column in a workspace, which a second nest then reduces.
///
/// Under a schedule with a `column_finish`, the running values stay in registers and the second
/// nest follows a grid barrier. Otherwise they run in the workspace itself, and the second nest is
/// left in the Context for a launch of its own.
class ColumnReductions {
 public:
  ColumnReductions(Context& context, const ir::LoopNest& nest, const ir::Schedule& schedule,
                   Tile& tile);

  /// At the top and the bottom of the row loop. The iteration is 0 if there is no loop.
  void begin(const ir::Expr& iteration);
  void end();

  /// Adds the tile's rows to these reductions.
  void add(const std::vector<int>& reductions);

  /// After the row loop.
  void finish();

 private:
  struct Running {
    int reduction;
    ir::BufferId shares;
    Copy copy;
    Partial partial;
    std::optional<ir::ValueId> carried;
  };

  ir::ValueId add_rows(const Running& running, ir::ValueId total);
  void publish();
  ir::LoopNest second_nest() const;

  Context& context_;
  KernelBuilder& b_;
  const ir::LoopNest& nest_;
  const ir::Schedule& schedule_;
  Tile& tile_;
  const Coordinates& at_;
  ir::Expr column_;
  ir::Expr share_stride_;
  ir::Expr iteration_;
  std::vector<Running> running_;
};

}  // namespace polywell::passes
