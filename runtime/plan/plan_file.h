#pragma once

#include <string>
#include <string_view>

#include <span>
#include <vector>
#include "runtime/plan/program.h"

namespace polywell::runtime {

inline constexpr std::string_view kPlanMagic = "\x89PWPLAN\n";
inline constexpr uint32_t kOldestPlanFormat = 1;
inline constexpr uint32_t kPlanFormat = 2;
inline constexpr uint32_t kBundleFormat = 3;

/// The bytes of the file of a plan, or of a bundle; see docs/plans.md.
std::string serialize(const PlanData& plan);
std::string serialize_all(std::span<const PlanData* const> plans);

// These throw an Error that starts with `path` and says what is wrong with the bytes.

std::vector<PlanData> deserialize_all(std::string_view bytes, std::string_view path);
/// Of a file that holds one plan.
PlanData deserialize(std::string_view bytes, std::string_view path);

}  // namespace polywell::runtime
