#pragma once

#include <span>
#include <string>

namespace polywell {

/// A shared library opened at run time, with its symbols kept private. It is never closed.
class Library {
 public:
  /// The first of these files or names that loads, if any does.
  explicit Library(std::span<const std::string> candidates);

  /// One of Polywell's own: beside this code, in ../lib from there, or on the loader's path.
  static Library bundled(const std::string& file);

  explicit operator bool() const { return handle_ != nullptr; }

  /// The loader's reason, if nothing loaded.
  const std::string& failure() const { return failure_; }

  /// Null if there is no such function.
  template <class Signature>
  Signature* find(const char* name) const {
    return reinterpret_cast<Signature*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  void* handle_ = nullptr;
  std::string failure_;
};

/// The file that an address was loaded from; empty if there is none.
std::string file_holding(const void* address);

/// With its slash, or empty for a name alone.
inline std::string folder_of(const std::string& file) {
  return file.substr(0, file.rfind('/') + 1);
}

/// That of the file that holds this code.
std::string own_folder();

/// Differs between any two builds of the file that holds this code.
const std::string& build_id();

}  // namespace polywell
