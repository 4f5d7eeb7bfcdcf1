#pragma once

#include <optional>

#include "tests/fuzz/case.h"

namespace polywell::test {

/// A case in f64, on inputs without ties, whose outputs are a `loss` and then its gradients with
/// respect to all inputs of floats. Some losses are made of gradients themselves.
Case generate_with_gradients(uint64_t seed);

/// Compares those gradients with central differences along a random direction, by the reference
/// evaluator. Says what differs, or nothing.
std::string check_against_differences(const Case& subject, uint64_t seed);

/// Likewise, compares them with what a pair of fusions gives on the CPU.
std::string check_as_pair(const Case& subject);

}  // namespace polywell::test
