#include "compiler/nvrtc_version.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <sstream>

#include "codegen_cuda/nvrtc.h"
#include "support/cuda_libraries.h"
#include "support/environment.h"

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

/// In lines: the version, a check of it and of the files that decided it, and those files.
std::string note_for(int version, const std::vector<std::string>& files) {
  return fmt::format("{}\n{}\n{}", version,
                     Hasher().add(version).add(stamp_of(files)).finish().hex(),
                     fmt::join(files, "\n"));
}

/// 0 if the note is damaged or no longer true.
int version_in(const std::string& note) {
  std::istringstream lines(note);
  int version = 0;
  std::string check;
  lines >> version >> check >> std::ws;
  std::vector<std::string> files;
  for (std::string file; std::getline(lines, file);) files.push_back(file);
  return note == note_for(version, files) ? version : 0;
}

int loaded_version() {
  const codegen_cuda::NvrtcInfo& nvrtc = codegen_cuda::nvrtc_info();
  return 1000 * nvrtc.major + 10 * nvrtc.minor;
}

}  // namespace

int nvrtc_version(const DiskCache& cache) {
  const int cuda = cuda_of_driver();
  const std::string named = variable("POLYWELL_NVRTC");
  if (named.empty() && !loaded_copy(kNvrtc, cuda).empty()) return loaded_version();
  const Fingerprint key = Hasher().add(search_settings()).add(named).add(cuda).finish();
  if (const int noted = version_in(cache.find_note(key)); noted != 0) return noted;

  const int version = loaded_version();
  // While it is too new for the driver, the remedy may arrive in a place that is not yet there.
  if (version / 1000 <= cuda) {
    cache.store_note(key, note_for(version, codegen_cuda::nvrtc_info().consulted_files));
  }
  return version;
}

}  // namespace polywell::compiler
