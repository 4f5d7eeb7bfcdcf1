#pragma once

// The commands of `polywell`, with their flags as plain data; see docs/command-line.md.

#include <optional>
#include <string>
#include <vector>

#include "tools/reports.h"
#include "tools/workload.h"

namespace polywell::tools {

/// The flags of every command that takes a graph.
struct GraphFlags {
  std::string device = "auto";
  std::string arch;
  Sizes sizes;
  CompileOptions options;
};

struct RunFlags {
  std::vector<std::string> inputs;  ///< NAME=FILE[:KEY], NAME=NUMBER, or a FILE alone.
  std::string output;
  bool check = false;
  std::optional<double> tolerance;
  uint64_t seed = 0;
};

/// A plan is compiled for each architecture at each combination of sizes.
struct CompileFlags {
  std::vector<std::string> architectures;
  std::map<std::string, std::vector<int64_t>> sizes;
  std::string output;
};

struct BenchFlags {
  std::map<std::string, std::vector<int64_t>> sweeps;
  int repeats = 20;
  bool unfused = false;
  bool tune = false;
  std::string plot;
};

RunReport run(const std::string& path, const GraphFlags& graph, const RunFlags& flags);
CompileReport compile(const std::string& path, const GraphFlags& graph, const CompileFlags& flags);
ExplainReport explain(const std::string& path, const GraphFlags& graph);
BenchReport bench(const std::vector<std::string>& paths, const GraphFlags& graph,
                  const BenchFlags& flags);
DoctorReport doctor();

/// The device that the flags ask for. What they leave open follows the saved plans, if there are
/// any, and stderr says what `auto` came to.
Device choose_device(const GraphFlags& flags, const std::optional<Bundle>& saved = {});

}  // namespace polywell::tools
