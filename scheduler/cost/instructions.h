#pragma once

#include "ir/nest/loop_nest.h"

namespace polywell::scheduler {

/// Roughly the instructions for one element of a value.
int instructions_of(const ir::LoopNest::Value& value);

/// The divisions, minima and maxima in the nest's expressions that change along an axis.
int index_ops_along(const ir::LoopNest& nest, int axis);

}  // namespace polywell::scheduler
