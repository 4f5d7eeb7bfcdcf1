#pragma once

#include "simulator/machine/state.h"

namespace polywell::simulator {

// Runs a ready warp until it exits, waits at a barrier or gives way to others in a loop that reads
// what they may write. Returns false if all it did was to poll in vain.
bool run_warp(Warp& warp);

}  // namespace polywell::simulator
