#pragma once

// A weighted sum needs its row's maximum, which is known only at the end of the row. So each step
// weighs its elements against the *peak*, the maximum so far, and scales down what earlier steps
// have summed. All sums over one x share their peaks, and with them their weights.

#include <map>
#include <vector>

#include "passes/lower/block.h"

namespace polywell::passes {

class Peaks {
 public:
  Peaks(KernelContext& context, const ir::LoopNest& nest, const ir::Schedule& schedule,
        const ir::Phase& phase, Block& block);

  /// At the top of a job's loop: the peak that comes round for one of its copies.
  ir::ValueId carry(const ir::Job& job, Copy copy);

  /// Takes in the tile at hand and defines its weights, unless another job has had that done.
  void advance(int x);

  ir::ValueId peak(const ir::Job& job, Copy copy) { return row_of(job, copy).now; }
  /// A sum of the earlier steps, relative to the new peak.
  ir::ValueId rescaled(const ir::Job& job, Copy copy, ir::ValueId sum);

 private:
  struct Row {
    ir::ValueId before = -1;
    ir::ValueId now = -1;
    ir::ValueId decay = -1;
  };

  struct Weighing {
    int sum;  ///< Any of them.
    int weight;
    int layout;
    ir::AxisSet kept;  ///< Those along which x varies.
    /// Tensor cores sum over the elements of four threads, which must then agree on the peak.
    bool is_on_cores = false;
    std::vector<Row> rows;
  };

  Weighing& weighing_of(const ir::Job& job) { return by_x_.at(nest_[job.id].operands[1]); }
  Row& row_of(const ir::Job& job, Copy copy);

  KernelBuilder& b_;
  const ir::LoopNest& nest_;
  Block& block_;
  std::map<int, Weighing> by_x_;
};

}  // namespace polywell::passes
