#pragma once

#include <cstdint>
#include <optional>

#include "ir/program.h"
#include "ir/target.h"

namespace polywell::scheduler {

struct Options {
  /// False gives each op of the graph its own kernel, as a baseline.
  bool fuse = true;

  /// From 0 to kMaxCaution. Each level keeps less in registers, for when ptxas reports spills.
  int caution = 0;

  /// Picks among the legal schedules and cuts by this seed, in place of the cost model.
  std::optional<uint64_t> seed;

  /// From 0 to kVariants - 1: the cost model's choice, then nearby schedules that are worth timing.
  int variant = 0;

  /// Treats every size as one that varies, so that none is fixed for speed.
  bool is_general = false;

  /// As in CompileOptions.
  bool fast_math = false;
};

inline constexpr int kMaxCaution = 2;
inline constexpr int kVariants = 5;

/// Everything between a traced graph and the emitters: simplifies, fuses, schedules and lowers.
ir::Program make_program(const ir::Graph& graph, const ir::Target& target,
                         const Options& options = {});

}  // namespace polywell::scheduler
