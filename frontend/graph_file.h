#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "frontend/trace.h"

namespace polywell::frontend {

struct Script;

/// Values for the sizes that a graph file declares, by name.
using SizeValues = std::map<std::string, int64_t>;

/// A parsed .pw file: immutable and cheap to copy. Every Error from it starts with the path and,
/// where there is one, the line.
class GraphFile {
 public:
  static GraphFile read(const std::string& path);
  /// `path` is for messages, and its stem names the graph.
  static GraphFile parse(std::string_view text, const std::string& path = "graph.pw");

  /// The declared sizes, with their defaults.
  SizeValues default_sizes() const;

  /// A value for every declared size: from `overrides`, else solved from the shapes of the inputs
  /// that are given (by name), else its default. Fails on an unknown name, and on a shape that does
  /// not fit its declaration.
  SizeValues solve_sizes(const SizeValues& overrides,
                         const std::map<std::string, std::vector<int64_t>>& shapes = {}) const;

  // In these, a size that `sizes` lacks has its default.

  /// The declared inputs in order, which is that of the graph's arguments.
  std::vector<Parameter> inputs(const SizeValues& sizes = {}) const;

  /// The file itself, with these sizes as its defaults. Unlike a printed graph it has the examples.
  std::string text_at(const SizeValues& sizes) const;

  /// The graph. Declared sizes are its symbols, and literal ones are static.
  TracedGraph trace(const SizeValues& sizes = {}) const;

  /// For each input but those in `except`, a graph without arguments whose one output is its
  /// example value (0-dim f64 or i64 for a scalar). Under one seed, its random numbers are
  /// independent of those of the other examples and of the graph itself. Where the file gives no
  /// example for a large input, the output is a shorter row, for the caller to repeat.
  std::vector<ir::Graph> examples(const SizeValues& sizes = {},
                                  const std::set<std::string>& except = {}) const;

 private:
  explicit GraphFile(std::shared_ptr<const Script> script) : script_(std::move(script)) {}

  std::shared_ptr<const Script> script_;
};

}  // namespace polywell::frontend
