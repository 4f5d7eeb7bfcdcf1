#pragma once

#include <string>
#include <string_view>

namespace polywell {

/// A file's bytes, of which only those that are looked at cost memory. A pipe is read whole.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return mapping_.empty() ? copy_ : mapping_; }

 private:
  std::string_view mapping_;
  std::string copy_;
};

}  // namespace polywell
