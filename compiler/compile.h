#pragma once

#include <functional>
#include <optional>
#include <string>

#include "frontend/trace.h"
#include "polywell/fusion.h"

namespace polywell::scheduler::products {
struct Setting;
}

namespace polywell::compiler {

/// Gives the graph for arguments of these kinds, dtypes and sizes. Its text may be empty.
using Tracer = std::function<frontend::TracedGraph(std::span<const Argument>)>;

/// What stays the same between the compilations of one Fusion.
struct Source {
  Tracer tracer;
  CompileOptions options;
  /// What the traced text depends on beyond the graph, such as a file's example inputs.
  Fingerprint origin;
  /// Whether its random numbers have to be those of another call.
  bool needs_key = false;
};

/// An axis of a tensor argument.
struct ArgumentAxis {
  int argument;
  int axis;
};

struct Request {
  Arguments arguments;
  std::optional<Views> outputs;
  Target target;
  /// Whether to add a general program, where the best one is fixed to a size for speed or needs
  /// room for a cooperative launch, a cluster or much shared memory.
  bool with_fallback = false;
  /// Compiles this variant of the schedules, and caches it in place of the usual one.
  std::optional<int> tuned_variant;
  /// Those whose sizes calls keep changing.
  std::vector<ArgumentAxis> varying;
};

struct Compiled {
  Plan plan;
  bool has_default_outputs;  ///< Whether they are as they would be without `Request::outputs`.
};

/// The whole way from tracing to a plan, through the disk cache.
Compiled compile(const Source& source, const Request& request);

/// Whether a kernel of Polywell's would compute a product of these constant sizes. An importer asks
/// this, to leave the others with its own library.
bool would_generate(const scheduler::products::Setting& product, const CompileOptions& options,
                    const Target& target);

}  // namespace polywell::compiler
