#pragma once

#include <vector>

#include "compiler/host_code.h"
#include "ir/kernel/program.h"

namespace polywell::compiler {

struct WorkspaceLayout {
  std::vector<Register> offsets;  ///< In bytes, by buffer; meaningful for those in the workspace.
  Register bytes = 0;
};

/// Buffers whose lifetimes do not meet share a region, which is as large as the largest of them.
WorkspaceLayout lay_out_workspace(const ir::Program& program, HostCode& code);

}  // namespace polywell::compiler
