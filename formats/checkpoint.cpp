#include "polywell/checkpoint.h"

#include "formats/tensor_files.h"

namespace polywell {

Checkpoint::Checkpoint(const std::string& path)
    : files_(std::make_shared<formats::TensorFiles>(path)) {}

std::vector<std::string> Checkpoint::names() const { return files_->names(); }

bool Checkpoint::contains(const std::string& name) const { return files_->contains(name); }

Array Checkpoint::read(const std::string& name, Device device) const {
  formats::HostTensor tensor = files_->read(name);
  return {View(tensor.bytes.data(), tensor.dtype, tensor.sizes), device};
}

}  // namespace polywell
