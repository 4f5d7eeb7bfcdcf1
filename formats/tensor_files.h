#pragma once

// Tensors in files, whatever the files are called.

#include <set>
#include <string>
#include <vector>

#include "formats/elements.h"

namespace polywell::formats {

enum class FileFormat : uint8_t { Npy, Npz, Safetensors, ShardIndex };

/// By the first bytes. For a file that is none of them, fails with what it seems to be.
FileFormat format_of(std::string_view bytes);

/// The named tensors at a path. Nothing is read but the list, until a tensor is asked for.
class TensorFiles {
 public:
  /// Reading .npz takes a zip library, which only the command links.
  using ListNpz = ListedTensors (*)(std::string_view bytes);

  /// A file of any FileFormat, or a folder: its checkpoint's index if it has one, and else all of
  /// its .safetensors and .npy files. The tensor of a .npy file is named after the file.
  explicit TensorFiles(std::string path, ListNpz list_npz = nullptr);

  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return entries_.contains(name); }
  /// For messages: "it holds a, b and 7 more".
  std::string summary() const;

  /// All that belong to it: an index, and shards whether or not they are there.
  const std::set<std::string>& files() const { return files_; }

  // These fail for an unknown name.

  HostTensor read(const std::string& name) const;
  /// The path itself, a shard, or a file in the folder.
  const std::string& file_of(const std::string& name) const { return entry(name).file; }

 private:
  struct Entry {
    std::string file;
    std::function<HostTensor()> read;
  };
  using Entries = std::map<std::string, Entry>;

  const Entry& entry(const std::string& name) const;

  static Entries list_file(const std::string& path, bool may_be_index, ListNpz list_npz);
  static Entries list_shards(const std::string& path, std::string_view index, ListNpz list_npz);
  void add_file(const std::string& path, bool may_be_index);

  std::string path_;
  ListNpz list_npz_;
  Entries entries_;
  std::set<std::string> files_;
};

}  // namespace polywell::formats
