#pragma once

#include "tests/fuzz/draft.h"

namespace polywell::test {

/// Starts a draft with reductions that are nested, side by side or chained. Random lines seldom
/// come to these, and they decide how loops are fused.
void add_reduction_pattern(Draft& draft, Dice& dice);

}  // namespace polywell::test
