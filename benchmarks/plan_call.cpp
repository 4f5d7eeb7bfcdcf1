// A saved plan behind C functions, so that plan_call.py can run it on PyTorch's tensors, in the
// process and under the timer that its peers have. Each function returns an error message, or null.

#include <nlohmann/json.hpp>

#include "polywell/simulation.h"
#include "reference/compare.h"
#include "tools/reports.h"
#include "tools/workload.h"

namespace polywell {
namespace {

using Json = nlohmann::json;

class PlanCall {
 public:
  PlanCall(const std::string& path, const std::string& device)
      : workload_(tools::Workload::open(path)),
        plan_(Plan::load(path)),
        device_(Device::named(device)),
        arguments_(workload_.specs()),
        outputs_(plan_.output_specs(arguments_)) {}

  /// What `polywell explain --json` prints, with the layouts and tolerances of the results.
  const std::string& describe() {
    Json json = Json::parse(tools::to_json(
        tools::ExplainReport{plan_.name(), plan_.target().name(), plan_.explain(arguments_)}));
    json["outputs"] = json["tolerances"] = Json::array();
    const ir::Graph graph = workload_.graph();
    const auto add_tolerance = [&](const std::string& name, ir::NodeId node) {
      const reference::Tolerance tolerance = workload_.tolerance_of(graph, node);
      json["tolerances"].push_back({name, tolerance.relative, tolerance.of_typical});
    };
    for (size_t k = 0; k < outputs_.size(); ++k) {
      json["outputs"].push_back({{"name", graph.outputs[k].name},
                                 {"dtype", name_of(outputs_[k].dtype)},
                                 {"sizes", outputs_[k].sizes},
                                 {"strides", outputs_[k].strides}});
      add_tolerance(graph.outputs[k].name, graph.outputs[k].node);
    }
    for (const ir::Update& update : graph.updates) {
      add_tolerance(graph[graph.arguments[update.argument].node].name, update.node);
    }
    return description_ = json.dump();
  }

  /// The addresses are those of the inputs, scalars included, the outputs and the workspace.
  void bind(void* const* addresses, void* stream) {
    mapping_.reset();
    std::vector<View> views;
    const auto place = [&](View& view) {
      view.data = *addresses++;
      view.device = device_;
      views.push_back(view);
    };
    options_.stream = Stream(device_, stream);
    for (Argument& argument : arguments_) {
      switch (argument.kind) {
        case Argument::Kind::Tensor: place(argument.view); break;
        case Argument::Kind::Float: argument.real = *static_cast<double*>(*addresses++); break;
        case Argument::Kind::Int: argument.integer = *static_cast<int64_t*>(*addresses++); break;
      }
    }
    for (View& output : outputs_) place(output);
    options_.workspace_bytes = plan_.workspace_bytes(arguments_);
    View workspace(nullptr, u8, {static_cast<int64_t>(options_.workspace_bytes)});
    place(workspace);
    options_.workspace = workspace.data;
    if (device_.kind == Device::Kind::Simulator) mapping_.emplace(device_, views);
  }

  void run() const { plan_.run(arguments_, outputs_, options_); }
  void wait() const { options_.stream.synchronize(); }

 private:
  tools::Workload workload_;
  Plan plan_;
  Device device_;
  std::vector<Argument> arguments_;
  std::vector<View> outputs_;
  RunOptions options_;
  std::optional<HostMapping> mapping_;
  std::string description_;
};

const char* error_of(const auto& work) {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

PlanCall& call_at(void* handle) { return *static_cast<PlanCall*>(handle); }

}  // namespace

extern "C" {

const char* plan_call_open(const char* path, const char* device, void** handle) {
  return error_of([&] { *handle = new PlanCall(path, device); });
}

const char* plan_call_describe(void* handle, const char** json) {
  return error_of([&] { *json = call_at(handle).describe().c_str(); });
}

const char* plan_call_bind(void* handle, void* const* addresses, void* stream) {
  return error_of([&] { call_at(handle).bind(addresses, stream); });
}

const char* plan_call_run(void* handle) {
  return error_of([&] { call_at(handle).run(); });
}

const char* plan_call_wait(void* handle) {
  return error_of([&] { call_at(handle).wait(); });
}

const char* plan_call_close(void* handle) {
  return error_of([&] { delete &call_at(handle); });
}
}

}  // namespace polywell
