#include "compiler/nvrtc_version.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdlib>

#include "codegen_cuda/nvrtc.h"

namespace polywell::compiler {
namespace {

/// Changes when one of the files appears, goes or is replaced.
Fingerprint stamp_of(const std::vector<std::string>& files) {
  Hasher stamp;
  for (const std::string& file : files) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) continue;
    stamp.add(file).add(status.st_size).add(status.st_mtim.tv_sec).add(status.st_mtim.tv_nsec);
  }
  return stamp.finish();
}

/// The version, a check of it and of the library's file, and that file's path.
std::string note_for(int version, const std::string& path) {
  return fmt::format("{}\n{}\n{}", version,
                     Hasher().add(version).add(stamp_of({path})).finish().hex(), path);
}

}  // namespace

int nvrtc_version(const DiskCache& cache) {
  const std::vector<std::string> files = codegen_cuda::nvrtc_search_files();
  const Fingerprint key = stamp_of(files);
  const std::string note = files.empty() ? "" : cache.find_note(key);
  const auto noted = static_cast<int>(std::strtol(note.c_str(), nullptr, 10));
  if (note == note_for(noted, note.substr(note.rfind('\n') + 1))) return noted;

  const codegen_cuda::NvrtcInfo& nvrtc = codegen_cuda::nvrtc_info();
  const int version = 1000 * nvrtc.major + 10 * nvrtc.minor;
  if (!files.empty()) cache.store_note(key, note_for(version, nvrtc.path));
  return version;
}

}  // namespace polywell::compiler
