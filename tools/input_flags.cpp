#include "tools/input_flags.h"

#include <charconv>

#include "support/error.h"
#include "support/files.h"
#include "tools/npz.h"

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

/// The split of FILE:KEY. Either may hold colons, so the file is the longest start that exists.
std::pair<std::string, std::optional<std::string>> split_off_key(const std::string& text) {
  if (file_exists(text)) return {text, std::nullopt};
  for (size_t colon = text.size(); colon-- > 0;) {
    if (text[colon] == ':' && file_exists(text.substr(0, colon))) {
      return {text.substr(0, colon), text.substr(colon + 1)};
    }
  }
  return {text.substr(0, text.rfind(':')), std::nullopt};
}

class InputReader {
 public:
  explicit InputReader(Workload& workload) : workload_(workload) {
    for (const frontend::Parameter& parameter : workload.parameters()) {
      parameters_.emplace(parameter.name, parameter);
    }
  }

  void add(const std::string& flag) {
    const size_t split = flag.find_first_of("=/");
    if (split == std::string::npos || flag[split] == '/') return add_file(flag);
    const std::string name = flag.substr(0, split);
    if (parameters_.contains(name)) return add_named(parameters_.at(name), flag.substr(split + 1));
    // Trainers give checkpoints names such as epoch=3.safetensors.
    if (file_exists(flag)) return add_file(flag);
    add_named(workload_.parameter(name), flag.substr(split + 1));
  }

  GivenInputs finish(const Sizes& sizes) && {
    workload_.resize(sizes, given_.tensors);
    for (const auto& [name, number] : numbers_) {
      reference::HostView filled = number.view();
      filled.sizes = workload_.parameter(name).sizes;
      filled.strides.resize(filled.sizes.size(), 0);
      given_.tensors[name] = HostTensor::copy_of(filled, number.dtype);
    }
    return std::move(given_);
  }

 private:
  void add_file(const std::string& path) {
    const TensorFiles& files = open(path);
    bool any = false;
    for (const std::string& name : files.names()) {
      if (!parameters_.contains(name)) continue;
      add_tensor(name, files, name);
      any = true;
    }
    if (!any) {
      fail("{0} has no tensor with the name of an input; {1}. Use --input NAME={0}{2}", path,
           files.summary(), files.names().size() == 1 ? "" : ":KEY");
    }
  }

  void add_named(const frontend::Parameter& parameter, const std::string& value) {
    const std::string& name = parameter.name;
    if (auto number = parse_number(value, parameter.dtype)) {
      require_first(name);
      numbers_[name] = std::move(*number);
      return;
    }
    if (parse_number(value, f64)) {
      fail("input {} is declared as {}, and {} is not one", name, name_of(parameter.dtype), value);
    }
    const auto [path, key] = split_off_key(value);
    const TensorFiles& files = open(path);
    if (key || files.contains(name)) return add_tensor(name, files, key.value_or(name));
    if (files.names().size() == 1) return add_tensor(name, files, files.names()[0]);
    fail("{0} has no tensor named '{1}'; {2}. Use --input {1}={0}:KEY", path, name,
         files.summary());
  }

  void add_tensor(const std::string& name, const TensorFiles& files, const std::string& key) {
    require_first(name);
    given_.tensors[name] = files.read(key);
    given_.origins.of_input[name] = {files.file_of(key), key};
  }

  void require_first(const std::string& name) const {
    if (given_.tensors.contains(name) || numbers_.contains(name)) {
      fail("input {} is given twice", name);
    }
  }

  const TensorFiles& open(const std::string& path) {
    const auto [place, is_new] = opened_.try_emplace(path, path, list_npz);
    const TensorFiles& files = place->second;
    if (is_new) given_.origins.files.insert(files.files().begin(), files.files().end());
    return files;
  }

  Workload& workload_;
  std::map<std::string, frontend::Parameter> parameters_;
  std::map<std::string, TensorFiles> opened_;
  GivenInputs given_;
  NamedTensors numbers_;  ///< Each fills its input, whose shape is not known yet.
};

}  // namespace

GivenInputs read_inputs(Workload& workload, const Sizes& sizes,
                        const std::vector<std::string>& flags) {
  InputReader reader(workload);
  for (const std::string& flag : flags) reader.add(flag);
  return std::move(reader).finish(sizes);
}

}  // namespace polywell::tools
