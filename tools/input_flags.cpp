#include "tools/input_flags.h"

#include <charconv>

#include "support/error.h"

namespace polywell::tools {
namespace {

template <class Number>
std::optional<HostTensor> parse_as(DType dtype, std::string_view text) {
  Number number;
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return {};
  return tensor_from_bytes(dtype, {}, {reinterpret_cast<const char*>(&number), sizeof number});
}

/// A 0-dim tensor of the same kind as `dtype`, if the text is such a number.
std::optional<HostTensor> parse_number(std::string_view text, DType dtype) {
  if (is_floating(dtype)) return parse_as<double>(f64, text);
  if (is_integer(dtype)) return parse_as<int64_t>(i64, text);
  if (text == "true" || text == "True" || text == "1") return parse_as<uint8_t>(boolean, "1");
  if (text == "false" || text == "False" || text == "0") return parse_as<uint8_t>(boolean, "0");
  return {};
}

struct GivenInputs {
  NamedTensors tensors;
  NamedTensors numbers;  ///< Each fills its input, whose shape is not known yet.

  void add(NamedTensors& to, const std::string& name, HostTensor value) {
    if (tensors.contains(name) || numbers.contains(name)) fail("input {} is given twice", name);
    to[name] = std::move(value);
  }

  void add_file(const Workload& workload, const std::string& path) {
    NamedTensors found = read_tensors(path);
    bool any = false;
    for (const frontend::Parameter& parameter : workload.parameters()) {
      if (!found.contains(parameter.name)) continue;
      add(tensors, parameter.name, std::move(found[parameter.name]));
      any = true;
    }
    if (!any) fail("{} has no tensor with the name of an input; use --input NAME={}", path, path);
  }

  void add_named(const frontend::Parameter& parameter, const std::string& value) {
    const std::string& name = parameter.name;
    if (auto number = parse_number(value, parameter.dtype)) return add(numbers, name, *number);
    if (parse_number(value, f64)) {
      fail("input {} is declared as {}, and {} is not one", name, name_of(parameter.dtype), value);
    }
    NamedTensors found = read_tensors(value);
    const auto match = found.size() == 1 ? found.begin() : found.find(name);
    if (match == found.end()) fail("{} has no tensor named {}", value, name);
    add(tensors, name, std::move(match->second));
  }
};

}  // namespace

NamedTensors read_inputs(Workload& workload, const Sizes& sizes,
                         const std::vector<std::string>& flags) {
  GivenInputs given;
  for (const std::string& flag : flags) {
    const size_t split = flag.find_first_of("=/");
    if (split == std::string::npos || flag[split] == '/') {
      given.add_file(workload, flag);
    } else {
      given.add_named(workload.parameter(flag.substr(0, split)), flag.substr(split + 1));
    }
  }
  workload.resize(sizes, given.tensors);
  for (const auto& [name, number] : given.numbers) {
    reference::HostView filled = number.view();
    filled.sizes = workload.parameter(name).sizes;
    filled.strides.resize(filled.sizes.size(), 0);
    given.tensors[name] = HostTensor::copy_of(filled, number.dtype);
  }
  return std::move(given.tensors);
}

}  // namespace polywell::tools
