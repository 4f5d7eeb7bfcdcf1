// Lanes that diverge become separate paths. The path at the lowest address always runs first, so
// paths meet again, and merge, where the branches of structured code join.
#include "simulator/machine/interpreter.h"

#include <algorithm>
#include <utility>

#include "simulator/machine/barriers.h"
#include "simulator/machine/launch.h"
#include "simulator/machine/races.h"

namespace polywell::simulator {
namespace {

using Wait = Path::Wait;

void add_path(Warp& warp, Path path) {
  if (path.lanes == 0) return;
  for (Path& other : warp.paths) {
    if (other.pc != path.pc || (other.wait == Wait::WholeWarp) != (path.wait == Wait::WholeWarp)) {
      continue;
    }
    other.lanes |= path.lanes;
    if (other.wait != path.wait || path.wait == Wait::OtherLanes) other.wait = Wait::None;
    return;
  }
  warp.paths.push_back(path);
}

void wake(Warp& warp, Wait wait) {
  for (Path& path : warp.paths) {
    if (path.wait == wait) path.wait = Wait::None;
  }
}

// Removes the path that runs next, if any can, and finds where it would catch up with another.
bool take_next_path(Warp& warp, Path& next, uint32_t& limit) {
  Path* lowest = nullptr;
  limit = UINT32_MAX;
  for (Path& path : warp.paths) {
    if (path.wait != Wait::None) continue;
    if (lowest != nullptr) limit = std::min(limit, std::max(path.pc, lowest->pc));
    if (lowest == nullptr || path.pc < lowest->pc) lowest = &path;
  }
  if (lowest == nullptr) return false;
  next = std::exchange(*lowest, warp.paths.back());
  warp.paths.pop_back();
  return true;
}

// Whether all lanes that a collective names are here. If it is a warp barrier, lanes that wait at
// another one count too, and pass it.
bool gather_members(Warp& warp, const Instruction& instruction, Mask lanes, Mask present) {
  const uint32_t* members = warp.at<uint32_t>(instruction.operands[instruction.operand_count - 1]);
  Mask needed = 0;
  Mask strangers = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Mask bit = lanes & kLaneBit[lane];
    needed |= bit != 0 ? members[lane] : 0;
    strangers |= bit & ~members[lane];
  }
  if (strangers != 0) {
    fail_thread(warp, instruction, first_lane(strangers), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                "the thread is not in its own member mask {:#x}", members[first_lane(strangers)]);
  }
  Mask missing = needed & warp.live & ~present;
  if (missing == 0 || instruction.flow != Flow::WarpBarrier) return missing == 0;

  const auto is_partner = [&](const Path& path) {
    return path.wait == Wait::OtherLanes && (path.lanes & needed) != 0 &&
           warp.worker->launch.kernel->code[path.pc].flow == Flow::WarpBarrier;
  };
  for (const Path& path : warp.paths) missing &= is_partner(path) ? ~path.lanes : kAllLanes;
  if (missing != 0) return false;
  for (Path& path : warp.paths) {
    if (is_partner(path)) path = {path.pc + 1, path.lanes};
  }
  return true;
}

enum class Stop : uint8_t { Switched, GaveWay, PolledInVain };

// A loop that made strong reads has come round.
Stop classify_iteration(Warp& warp) {
  const uint64_t signature = std::exchange(warp.poll_signature, 0);
  const bool repeats = std::exchange(warp.previous_poll_signature, signature) == signature;
  return !std::exchange(warp.has_stored, false) && repeats ? Stop::PolledInVain : Stop::GaveWay;
}

// Runs one path until it splits, waits, exits or reaches `limit`; puts back what remains of it.
Stop run_path(Warp& warp, const Path path, uint32_t limit) {
  const std::vector<Instruction>& program = warp.worker->launch.kernel->code;
  const Instruction* const code = program.data();
  const Instruction* const end = code + std::min<size_t>(limit, program.size());
  const Instruction* next = code + path.pc;
  const Mask active = path.lanes;
  uint64_t executed = 0;

  // Sends `lanes` to `pc`, and the rest of the path on to the next instruction.
  const auto split = [&](Mask lanes, int64_t pc, Wait wait, Stop stop = Stop::Switched) {
    add_path(warp, {static_cast<uint32_t>(pc), lanes, wait});
    add_path(warp, {static_cast<uint32_t>(next - code), active & ~lanes});
    warp.worker->tally.instructions += executed;
    if (stop == Stop::PolledInVain) warp.worker->tally.polling_instructions += executed;
    return stop;
  };

  do {
    const Instruction& instruction = *next++;
    executed += instruction.weight;
    const Mask lanes = (*warp.at<Mask>(instruction.guard) ^ instruction.guard_flip) & active;
    if (instruction.awaits_load && warp.load_bytes_in_flight != 0) await_loads(warp);
    if (lanes == 0) continue;
    if (instruction.flow == Flow::Next) [[likely]] {
      instruction.execute(warp, instruction, lanes);
      continue;
    }

    const int64_t pc = &instruction - code;
    switch (instruction.flow) {
      case Flow::Branch:
        if (instruction.immediate <= pc && warp.poll_signature != 0) {
          const Stop stop = classify_iteration(warp);
          return split(lanes, instruction.immediate,
                       stop == Stop::PolledInVain ? Wait::Polling : Wait::None, stop);
        }
        if (lanes != active) return split(lanes, instruction.immediate, Wait::None);
        next = code + instruction.immediate;
        break;
      case Flow::Collective:
      case Flow::WarpBarrier:
        if (!gather_members(warp, instruction, lanes, active)) {
          executed -= instruction.weight;
          return split(active, pc, Wait::OtherLanes);
        }
        if (warp.worker->races != nullptr) warp.worker->races->ordering().synchronize_warp(warp);
        if (instruction.flow == Flow::WarpBarrier) return split(0, pc, Wait::None);
        instruction.execute(warp, instruction, lanes);
        break;
      case Flow::Exit:
        split(0, pc, Wait::None);
        warp.live &= ~lanes;
        std::erase_if(warp.paths, [&](Path& other) { return (other.lanes &= ~lanes) == 0; });
        wake(warp, Wait::OtherLanes);
        if (warp.live == 0) retire_warp(warp, instruction);
        return Stop::Switched;
      default: return split(lanes, pc, Wait::WholeWarp);
    }
  } while (next < end);
  return split(0, 0, Wait::None);
}

// No path can run and none is polling, so all must be at one barrier.
void reach_barrier(Warp& warp) {
  const std::vector<Instruction>& code = warp.worker->launch.kernel->code;
  const Path first = warp.paths[0];
  const Instruction& barrier = code[first.pc];
  for (Path& path : warp.paths) {
    const Instruction& own = code[path.pc];
    if (path.wait == Wait::OtherLanes) {
      fail_thread(warp, own, first_lane(path.lanes), CUDA_ERROR_LAUNCH_TIMEOUT,
                  "deadlock: lanes in the member mask never arrive; only {:#x} did", path.lanes);
    }
    if (own.flow != barrier.flow || (own.aligned && own.line != barrier.line)) {
      fail_thread(warp, own, first_lane(path.lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "divergent barrier: other lanes wait at line {}", barrier.line);
    }
    path = {path.pc + 1, path.lanes};
  }
  arrive_at_barrier(warp, barrier, first_lane(first.lanes));
}

std::string_view line_of(std::string_view text, uint32_t number) {
  while (--number != 0) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find('\n'));
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

}  // namespace

bool run_warp(Warp& warp) {
  wake(warp, Wait::Polling);
  bool progressed = false;
  while (warp.status == Warp::Status::Ready) {
    Path path;
    uint32_t limit = 0;
    if (take_next_path(warp, path, limit)) {
      const Stop stop = run_path(warp, path, limit);
      if (stop == Stop::GaveWay) return true;
      progressed |= stop == Stop::Switched;
    } else if (std::ranges::count(warp.paths, Wait::Polling, &Path::wait) != 0) {
      break;
    } else {
      reach_barrier(warp);
    }
  }
  return progressed;
}

void throw_thread_fault(const Warp& warp, const Instruction& instruction, int lane, CUresult code,
                        fmt::string_view text, fmt::format_args arguments) {
  const Launch& launch = warp.worker->launch;
  const Dimensions& block = warp.block->position;
  fail(code, "{}\n  in thread {} of block ({}, {}, {}) of kernel {}\n  at PTX line {}: {}",
       fmt::vformat(text, arguments), warp.index * kLanes + lane, block[0], block[1], block[2],
       launch.kernel->name, instruction.line, line_of(launch.ptx, instruction.line));
}

}  // namespace polywell::simulator
