#pragma once

#include <string>
#include <string_view>

namespace polywell::runtime {

/// Why this processor cannot run code for a machine, as in LlvmModule::machine; empty if it can.
std::string objection_to_machine(std::string_view machine);

}  // namespace polywell::runtime
