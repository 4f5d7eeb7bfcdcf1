#pragma once

#include <vector>

#include "ir/nest/loop_nest.h"
#include "ir/target.h"

namespace polywell::compiler {

/// Nests with the same key do the same work on different buffers, as the layers of a model do. They
/// are scheduled and lowered once.
struct Signature {
  Fingerprint key;
  std::vector<ir::BufferId> buffers;  ///< In order of first use.
};

Signature signature_of(const ir::Program& program, const ir::LoopNest& nest,
                       const ir::Target& target);

/// Points a launch that was made for one nest at the buffers of another with the same key.
void rebind(ir::Launch& launch, const Signature& from, const Signature& to);

}  // namespace polywell::compiler
