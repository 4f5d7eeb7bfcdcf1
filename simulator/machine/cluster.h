// A cluster is what is scheduled: its blocks start together and stay on one host thread. In a
// launch without clusters, each block is one.
#pragma once

#include <memory>

#include "simulator/machine/state.h"

namespace polywell::simulator {

// Makes the storage for a cluster, which serves for one after another.
std::unique_ptr<Cluster> make_cluster(Worker& worker);

void start_cluster(Cluster& cluster, Worker& worker, uint64_t index);

// Runs its warps in shuffled order until they have exited or only poll, or for a fair while.
// Returns false if nothing but polling happened.
bool advance_cluster(Cluster& cluster, Worker& worker);

// Throws a fault for a warp of the cluster that waits, saying `reason`.
[[noreturn]] void fail_with_deadlock(const Cluster& cluster, const std::string& reason);

// The SplitMix64 generator.
inline uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace polywell::simulator
