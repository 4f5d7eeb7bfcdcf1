#pragma once

// For language bindings, whose users synchronize through other libraries. These need a GPU or the
// simulator, and none of them waits.

#include "polywell/device.h"

namespace polywell::runtime {

bool is_capturing(const Stream& stream);

/// Throws if work that has finished met an index outside its axis: the stream's own, or a replay
/// of a captured call. It does nothing while the stream is being captured.
void report_finished_work(const Stream& stream);

/// The same for all of a device's streams.
void report_finished_work(Device device);

/// Whether any kernel launched so far could have something to report.
bool checks_indices(Device device);

}  // namespace polywell::runtime
