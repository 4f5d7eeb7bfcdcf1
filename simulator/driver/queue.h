// Stream order. Work runs as late as it legally can: when something waits for it. A program that
// forgets a synchronization therefore sees stale data every time, and not once in a while.
#pragma once

#include "simulator/driver/driver.h"

namespace polywell::simulator {

std::shared_ptr<Stream> create_stream(Context& context, bool is_blocking);

// Resolves the null, legacy and per-thread handles too. Throws the context's sticky fault.
std::shared_ptr<Stream> stream_at(CUstream handle);

// The point after all that is in the stream now.
Milestone end_of(const std::shared_ptr<Stream>& stream);

// Appends a task to the stream, or to the graph that it is capturing.
void enqueue(const std::shared_ptr<Stream>& stream, Work work, Milestone after = {});

// These run work, and then throw the context's fault if it has one.
void synchronize(const Milestone& milestone);
void synchronize(const std::shared_ptr<Stream>& stream);
void synchronize(Context& context);

// Runs all of a context's work; a fault stays with the context.
void finish_work(Context& context);

// Spoils the capture and throws.
[[noreturn]] void fail_capture(Capture& capture, CUresult code, std::string_view reason);

// For calls such as cuMemAlloc, which any stream's capture forbids unless its mode, or the calling
// thread's, is relaxed.
void forbid_during_capture(std::string_view call);
CUstreamCaptureMode& thread_capture_mode();

}  // namespace polywell::simulator
