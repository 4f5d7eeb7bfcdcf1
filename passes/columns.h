#pragma once

#include <vector>

#include "passes/exchange.h"
#include "passes/tile.h"

namespace polywell::passes {

/// Reductions down the columns, in a kernel that works row by row. A thread keeps its columns'
/// running values in registers while its block strides over the rows. Each block then writes them
/// to a workspace, and after a grid barrier a second nest reduces that and stores the results.
class ColumnReductions {
 public:
  ColumnReductions(Lowering& lowering, const ir::LoopNest& nest, const ir::Schedule& schedule,
                   Tile& tile);

  /// At the top and the bottom of the row loop, if there is one.
  void begin(bool in_loop);
  void end();

  /// Adds the tile's rows to these reductions.
  void add(const std::vector<int>& reductions);

  /// After the row loop.
  void finish();

 private:
  struct Running {
    int reduction;
    Copy copy;
    Partial partial;
    std::optional<ir::ValueId> carried;
  };

  Lowering& lowering_;
  const ir::LoopNest& nest_;
  const ir::Schedule& schedule_;
  Tile& tile_;
  std::vector<Running> running_;
};

}  // namespace polywell::passes
