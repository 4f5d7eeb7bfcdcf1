#pragma once

// Reads operands.pw and pytorch_cases.txt.

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "reference/host_tensor.h"
#include "support/files.h"

namespace polywell::test {

struct PyTorchCase {
  std::string section;  ///< The comment above it, such as "# Views.".
  std::string expression;
  std::vector<reference::HostTensor> results;  ///< Outputs, then updates; none for an error.
  int outputs = 0;

  /// Lines that compute it, and make its results the outputs PREFIX_0, PREFIX_1 and so on.
  std::string statements(const std::string& prefix) const {
    std::string names = prefix + "_0";
    for (int k = 1; k < outputs; ++k) names += ", " + prefix + "_" + std::to_string(k);
    return names + " = " + expression + "\noutput " + names + "\n";
  }
};

inline std::string operands_text() { return read_file("tests/frontend/operands.pw"); }

/// From "f32[2,1] 0.5 inf".
inline reference::HostTensor parse_result(std::string text) {
  const size_t open = text.find('['), close = text.find(']'), start = text.rfind(' ', open) + 1;
  std::replace(text.begin(), text.end(), ',', ' ');
  std::vector<int64_t> sizes;
  std::istringstream shape(text.substr(open + 1, close - open - 1));
  for (int64_t size = 0; shape >> size;) sizes.push_back(size);
  std::vector<double> values;
  std::istringstream elements(text.substr(close + 1));
  for (std::string word; elements >> word;) values.push_back(std::stod(word));
  return reference::HostTensor::of(*parse_dtype(text.substr(start, open - start)), sizes, values);
}

inline std::vector<PyTorchCase> pytorch_cases() {
  std::istringstream file(read_file("tests/frontend/pytorch_cases.txt"));
  std::vector<PyTorchCase> cases;
  std::string section;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) section = line;
    if (line.starts_with('#') || line.empty()) continue;
    const size_t arrow = line.find(" => ");
    PyTorchCase& entry = cases.emplace_back(PyTorchCase{section, line.substr(0, arrow)});
    std::istringstream results(line.substr(arrow + 4));
    for (std::string result; std::getline(results, result, '|') && result != "error";) {
      entry.results.push_back(parse_result(result));
      entry.outputs += result.starts_with(" updated") ? 0 : 1;
    }
  }
  return cases;
}

}  // namespace polywell::test
