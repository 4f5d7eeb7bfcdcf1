// Block and cluster barriers, which count whole warps. One that has exited counts as arrived.
#pragma once

#include "simulator/machine/state.h"

namespace polywell::simulator {

// Every live lane of the warp has reached `barrier`. The warp's status says whether it may go on.
void arrive_at_barrier(Warp& warp, const Instruction& barrier, int lane);

// The warp's last lanes have exited at `exit`.
void retire_warp(Warp& warp, const Instruction& exit);

}  // namespace polywell::simulator
