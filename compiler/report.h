#pragma once

#include "compiler/host_code.h"
#include "ir/kernel/program.h"
#include "runtime/plan/program.h"

namespace polywell::compiler {

/// Puts a program's decisions into words, for `explain` and for dumps. The words hold for any
/// sizes; what depends on them is appended to `code`.
runtime::Report make_report(const ir::Program& program, HostCode& code);

}  // namespace polywell::compiler
