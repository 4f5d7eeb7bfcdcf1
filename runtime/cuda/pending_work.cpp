#include "runtime/cuda/pending_work.h"

#include "runtime/cuda/context.h"

namespace polywell::runtime {

bool is_capturing(const Stream& stream) {
  const ContextScope context(stream.device());
  return !context->is_barred_by_capture(handle_of(stream)) &&
         context->is_capturing(handle_of(stream));
}

void report_finished_work(const Stream& stream) {
  const ContextScope context(stream.device());
  if (context->error_flags.empty() || context->is_capturing(handle_of(stream))) return;
  context->error_flags.report_earlier(context->stream_id(handle_of(stream)));
}

void report_finished_work(Device device) {
  ContextScope(device)->error_flags.report_earlier(std::nullopt);
}

bool checks_indices(Device device) { return !ContextScope(device)->error_flags.empty(); }

}  // namespace polywell::runtime
