#pragma once

#include "tests/harness/nest_runner.h"

namespace polywell::test {

/// Random integers of either sign, below 2^bits and exact in each tensor's dtype.
Contents draw_contents(const NestSketch& sketch, int bits);

/// Runs a nest on such integers, and fails the current test unless every tensor ends up exactly as
/// plain loops over the nest would leave it.
NestOutcome check_nest(const NestSketch& sketch, const ir::Schedule& schedule, Device device,
                       int bits = 52);

}  // namespace polywell::test
