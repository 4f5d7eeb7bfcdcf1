#include "polywell/replay.h"

#include "runtime/cuda/context.h"
#include "runtime/memory.h"
#include "runtime/plan/aliasing.h"
#include "runtime/plan/call.h"

namespace polywell {
namespace {

using runtime::ContextScope;
using runtime::Driver;

/// Records what `enqueue` puts on the stream that it is given.
std::shared_ptr<CUgraphExec_st> capture(Device device, const auto& enqueue) {
  // A stream of its own, since the default one cannot be captured and another may be in use.
  const Stream stream = Stream::create(device);
  const ContextScope context(device);
  const Driver& api = context->driver;
  CUstream handle = runtime::handle_of(stream);
  api.check(api.StreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
  std::exception_ptr failure;
  try {
    enqueue(stream);
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph recorded = nullptr;
  const CUresult ended = api.StreamEndCapture(handle, &recorded);
  const std::unique_ptr<CUgraph_st, decltype(api.GraphDestroy)> graph(recorded, api.GraphDestroy);
  if (failure) std::rethrow_exception(failure);
  api.check(ended, "end a capture");

  CUgraphExec executable = nullptr;
  api.check(api.GraphInstantiateWithFlags(&executable, graph.get(), 0), "instantiate a CUDA graph");
  return {executable, [&api](CUgraphExec own) {
            const ForkHold hold;
            api.GraphExecDestroy(own);
          }};
}

}  // namespace

class Replay::State {
 public:
  State(Plan plan, Arguments arguments, Views outputs, RunOptions options)
      : plan_(std::move(plan)),
        arguments_(arguments.begin(), arguments.end()),
        outputs_(outputs.begin(), outputs.end()),
        options_(std::move(options)) {
    runtime::Call call(arguments, outputs);
    const Device device = call.locate(options_.stream);
    call.bind(plan_.executable());
    if (!options_.stream.has_device()) options_.stream = device;
    if (options_.workspace == nullptr) {
      options_.workspace_bytes = call[call.program().workspace_bytes];
      workspace_ = runtime::allocate(options_.workspace_bytes, device);
      options_.workspace = workspace_.get();
    }
    check_aliasing(call, options_);
    if (device.kind == Device::Kind::Cpu) return;
    graph_ = capture(device, [&](const Stream& stream) {
      RunOptions recording = options_;
      recording.stream = stream;
      plan_.run(arguments, outputs, recording);
    });
  }

  void run() {
    if (graph_) {
      const ContextScope context(options_.stream.device());
      const Driver& api = context->driver;
      api.check(api.GraphLaunch(graph_.get(), runtime::handle_of(options_.stream)),
                "launch a CUDA graph");
    } else {
      plan_.run(arguments_, outputs_, options_);
      if (options_.random) options_.random->offset += uint64_t{1} << 32;  // As in a captured call.
    }
  }

 private:
  Plan plan_;
  std::vector<Argument> arguments_;
  std::vector<View> outputs_;
  RunOptions options_;
  std::shared_ptr<void> workspace_;
  std::shared_ptr<CUgraphExec_st> graph_;
};

Replay::Replay(const Plan& plan, Arguments arguments, Views outputs, const RunOptions& options) {
  const ForkHold hold;
  state_ = std::make_shared<State>(plan, arguments, outputs, options);
}

void Replay::operator()() const { state_->run(); }

}  // namespace polywell
