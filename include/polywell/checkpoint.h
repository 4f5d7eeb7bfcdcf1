#pragma once

#include <memory>
#include <string>
#include <vector>

#include "polywell/view.h"

namespace polywell {

namespace formats {
class TensorFiles;
}

/// Named tensors on disk. Nothing is read but their list, until one is asked for.
class Checkpoint {
 public:
  /// A .safetensors file, the index of a sharded checkpoint, or a folder that holds either.
  explicit Checkpoint(const std::string& path);

  std::vector<std::string> names() const;
  bool contains(const std::string& name) const;

  /// A row-major copy on the device, in the dtype that the file has.
  Array read(const std::string& name, Device device = {}) const;

 private:
  std::shared_ptr<const formats::TensorFiles> files_;
};

}  // namespace polywell
