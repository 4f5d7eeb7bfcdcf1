#pragma once

// Running graph files with the reference evaluator alone.

#include <string>
#include <vector>

#include "frontend/graph_file.h"
#include "polywell/error.h"
#include "reference/evaluate.h"

namespace polywell::test {

using HostTensors = std::vector<reference::HostTensor>;

inline HostTensors examples_of(const frontend::GraphFile& file) {
  HostTensors examples;
  for (const ir::Graph& example : file.examples()) {
    examples.push_back(reference::evaluate(example, {}).outputs[0]);
  }
  return examples;
}

/// The outputs, and then the updates.
inline HostTensors results_of(const ir::Graph& graph, const HostTensors& arguments,
                              const reference::Options& options = {}) {
  std::vector<reference::HostView> views;
  for (const reference::HostTensor& argument : arguments) views.push_back(argument.view());
  reference::Results results = reference::evaluate(graph, views, options);
  results.outputs.insert(results.outputs.end(), results.updates.begin(), results.updates.end());
  return results.outputs;
}

inline HostTensors results_of(const std::string& text, const reference::Options& options = {}) {
  const auto file = frontend::GraphFile::parse(text);
  return results_of(file.trace().graph, examples_of(file), options);
}

/// The message of the user's error that `body` throws, or nothing. An internal error passes
/// through.
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace polywell::test
