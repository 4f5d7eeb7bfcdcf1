#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontend/graph_file.h"
#include "polywell/bundle.h"
#include "polywell/fusion.h"
#include "reference/compare.h"
#include "tools/formats.h"

namespace polywell::tools {

using Sizes = frontend::SizeValues;

/// A graph file or a saved plan or bundle, at chosen sizes.
class Workload {
 public:
  static Workload open(const std::string& path);
  /// `path` names the text in messages.
  static Workload parse(std::string text, const std::string& path);

  /// Takes each size from `chosen`, else from the inputs that are given, else leaves it as it is.
  void resize(const Sizes& chosen, const NamedTensors& given = {});

  const Sizes& sizes() const { return sizes_; }
  const std::optional<Bundle>& saved() const { return saved_; }
  std::vector<frontend::Parameter> parameters() const { return file_.inputs(sizes_); }
  /// Fails for an unknown name.
  frontend::Parameter parameter(const std::string& name) const;
  ir::Graph graph() const { return file_.trace(sizes_).graph; }

  /// For a result of `graph()`: that of its dtypes, with the room that a `# slack:` note gives.
  reference::Tolerance tolerance_of(const ir::Graph& graph, ir::NodeId result) const;

  /// A value for each parameter: the given one in the declared dtype, or else its example.
  std::vector<HostTensor> inputs(NamedTensors given, uint64_t seed) const;

  /// The parameters as row-major, aligned arguments without memory.
  std::vector<Argument> specs() const;

  Fusion fusion(const CompileOptions& options) const;

  /// The saved plan that fits, or else one that is compiled for these arguments.
  Plan plan(Arguments arguments, Device device, const CompileOptions& options) const;

 private:
  Workload(std::string text, std::string path);

  std::string text_;
  std::string path_;
  frontend::GraphFile file_;
  Sizes sizes_;
  std::optional<Bundle> saved_;
};

/// Each workload at every combination of those swept sizes that it declares.
std::vector<Workload> sweep(std::vector<Workload> workloads, const Sizes& fixed,
                            std::map<std::string, std::vector<int64_t>> sweeps);

}  // namespace polywell::tools
