#pragma once

#include "frontend/arguments.h"

namespace polywell::frontend {

struct Dropout {
  Val result;
  Val kept;     ///< Of bools.
  Val factors;  ///< What x was multiplied by, unless nothing is dropped.
};

/// Zeroes each element with the probability `p`, and scales the others to make up for it.
Dropout drop_out(Val x, const Argument& p, bool is_training = true);

/// The op's parameter `first_draw`, if given, says where among the graph's draws it begins.
void number_draws(const Arguments& a);

}  // namespace polywell::frontend
