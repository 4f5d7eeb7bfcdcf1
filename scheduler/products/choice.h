#pragma once

#include <array>
#include <string>

#include "ir/graph/graph.h"
#include "ir/target.h"
#include "scheduler/tuning.h"

namespace polywell::scheduler::products {

/// What decides who computes a product of [batch, rows, depth] by [batch, depth, columns].
struct Setting {
  ir::Expr batch, rows, columns, depth;
  DType dtype;   ///< Of both factors.
  DType result;  ///< That, if nothing uses the sums before they are rounded to it.
  /// Whether a kernel would run only to write that factor for a library.
  std::array<bool, 2> has_producer{};
  /// Whether one would run to read the library's result.
  bool has_consumer = false;
  bool is_in_attention = false;
};

struct Way {
  bool is_generated;
  std::string reason;
  bool reads_matrices = false;  ///< As in a Reduce.
};

/// On a GPU it goes by predicted time, in which the library pays for the launches before and after
/// it that a generated kernel would take in.
Way choose_way(const Setting& product, ir::Sizes& sizes, const ir::Target& target,
               const Tuning& tuning);

}  // namespace polywell::scheduler::products
