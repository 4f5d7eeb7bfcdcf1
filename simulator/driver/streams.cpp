// Streams, events and host functions.
#include "simulator/driver/entry_point.h"
#include "simulator/driver/queue.h"

namespace polywell::simulator {
namespace {

void new_stream(CUstream* result, unsigned flags) {
  required(result) =
      driver().streams.add(create_stream(current_context(), (flags & CU_STREAM_NON_BLOCKING) == 0));
}

void new_stream_with_priority(CUstream* result, unsigned flags, int /*priority*/) {
  new_stream(result, flags);
}

// Its work still runs, when the context next synchronizes.
void destroy_stream(CUstream handle) {
  driver().streams.at(handle)->capture.reset();
  driver().streams.erase(handle);
}

// Also serves for queries: work runs only when awaited, so "not yet" would stay true for ever.
void synchronize_stream(CUstream handle) {
  const auto stream = stream_at(handle);
  if (!stream->capture) forbid_during_capture("a wait for another stream");
  synchronize(stream);
}

void get_stream_id(CUstream handle, unsigned long long* id) {
  required(id) = stream_at(handle)->id;
}

void get_stream_context(CUstream handle, CUcontext* context) {
  required(context) = stream_at(handle)->context->handle;
}

void get_stream_flags(CUstream handle, unsigned* flags) {
  required(flags) = stream_at(handle)->is_blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
}

void launch_host_function(CUstream handle, CUhostFn function, void* data) {
  if (function == nullptr) fail(CUDA_ERROR_INVALID_VALUE, "the host function is null");
  enqueue(stream_at(handle), [=] {
    const HostFunctionScope scope;
    function(data);
  });
}

void create_event(CUevent* result, unsigned flags) {
  required(result) = driver().events.add(std::make_shared<StreamEvent>(StreamEvent{
      .context = &current_context(), .has_timing = (flags & CU_EVENT_DISABLE_TIMING) == 0}));
}

void destroy_event(CUevent handle) { driver().events.erase(handle); }

void record_event(CUevent handle, CUstream stream_handle) {
  StreamEvent& event = *driver().events.at(handle);
  const auto stream = stream_at(stream_handle);
  if (event.context != stream->context) {
    fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
  }
  if (!stream->capture) enqueue(stream, nullptr);
  event.milestone = end_of(stream);
  event.capture = stream->capture;
  event.captured_past = stream->captured_past;
}

void wait_for_event(CUstream stream_handle, CUevent handle, unsigned /*flags*/) {
  const StreamEvent& event = *driver().events.at(handle);
  const auto stream = stream_at(stream_handle);
  if (!event.capture) {
    if (event.milestone.stream == nullptr) return;
    if (stream->capture) {
      fail_capture(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                   "a capturing stream waited for an event from outside the capture");
    }
    return enqueue(stream, nullptr, event.milestone);
  }
  if (event.capture->has_ended) fail(CUDA_ERROR_CAPTURED_EVENT, "the event's capture has ended");
  if (stream->is_legacy) {
    fail_capture(*event.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                 "the legacy stream cannot join a capture");
  }
  if (stream->capture && stream->capture != event.capture) {
    fail_capture(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                 "the event is in another capture");
  }
  stream->capture = event.capture;
  stream->captured_past.insert(event.captured_past.begin(), event.captured_past.end());
}

void synchronize_event(CUevent handle) {
  const StreamEvent& event = *driver().events.at(handle);
  if (event.capture) {
    fail_capture(*event.capture, CUDA_ERROR_CAPTURED_EVENT,
                 "an event of a capture was synchronized or queried");
  }
  forbid_during_capture("a wait for an event");
  synchronize(event.milestone);
}

// Always zero: the simulator does not model time, and its own must not pass for a GPU's.
void get_elapsed_time(float* milliseconds, CUevent start, CUevent end) {
  for (const CUevent handle : {start, end}) {
    const StreamEvent& event = *driver().events.at(handle);
    if (!event.has_timing || event.milestone.stream == nullptr) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the event has no timing or was never recorded");
    }
    if (event.milestone.stream->finished < event.milestone.tasks) {
      fail(CUDA_ERROR_NOT_READY, "the event has not been synchronized");
    }
  }
  required(milliseconds) = 0;
}

}  // namespace

std::span<const EntryPoint> stream_entry_points() {
  static const EntryPoint entries[] = {
      POLYWELL_ENTRY_POINT(cuStreamCreate, 2000, new_stream),
      POLYWELL_ENTRY_POINT(cuStreamCreateWithPriority, 5050, new_stream_with_priority),
      POLYWELL_ENTRY_POINT(cuStreamDestroy, 4000, destroy_stream),
      POLYWELL_ENTRY_POINT(cuStreamSynchronize, 2000, synchronize_stream),
      POLYWELL_ENTRY_POINT(cuStreamQuery, 2000, synchronize_stream),
      POLYWELL_ENTRY_POINT(cuStreamGetId, 12000, get_stream_id),
      POLYWELL_ENTRY_POINT(cuStreamGetCtx, 9020, get_stream_context),
      {"cuStreamGetCtx", 12050, nullptr},  // A newer signature, which the simulator lacks.
      POLYWELL_ENTRY_POINT(cuStreamGetFlags, 5050, get_stream_flags),
      POLYWELL_ENTRY_POINT(cuStreamWaitEvent, 3020, wait_for_event),
      POLYWELL_ENTRY_POINT(cuLaunchHostFunc, 10000, launch_host_function),
      POLYWELL_ENTRY_POINT(cuEventCreate, 2000, create_event),
      POLYWELL_ENTRY_POINT(cuEventDestroy, 4000, destroy_event),
      POLYWELL_ENTRY_POINT(cuEventRecord, 2000, record_event),
      POLYWELL_ENTRY_POINT(cuEventSynchronize, 2000, synchronize_event),
      POLYWELL_ENTRY_POINT(cuEventQuery, 2000, synchronize_event),
      POLYWELL_ENTRY_POINT(cuEventElapsedTime, 2000, get_elapsed_time),
  };
  return entries;
}

}  // namespace polywell::simulator
