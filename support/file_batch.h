#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace polywell {

/// Takes a file's contents piece by piece.
using Sink = std::function<void(std::string_view)>;

/// Writes several files, all or none: each is written in full as FILE.*.tmp, and `commit` renames
/// them. A batch that fails or is dropped leaves nothing behind.
///
/// A link is followed, and a file that is replaced passes on its mode and, where that is allowed,
/// its owner. A device or pipe cannot wait, and is written at once.
class FileBatch {
 public:
  FileBatch() = default;
  FileBatch(const FileBatch&) = delete;
  FileBatch& operator=(const FileBatch&) = delete;
  ~FileBatch();

  /// With its parents, unless it exists.
  void add_folder(const std::string& path);

  /// `mode` is for a new file, and the umask applies to it.
  void add(const std::string& path, const std::function<void(const Sink&)>& write,
           unsigned mode = 0666);
  void add(const std::string& path, std::string_view contents, unsigned mode = 0666);

  void commit();

 private:
  struct Pending {
    std::string path;    ///< As it was given, for messages.
    std::string target;  ///< Where its links lead.
    std::string temporary;
    bool is_new = false;
    std::string backup;  ///< A second name for the old contents, while a later rename may fail.
  };

  void undo(size_t renamed) const;

  std::vector<Pending> files_;
  std::vector<std::string> new_folders_;  ///< The deepest first.
};

}  // namespace polywell
