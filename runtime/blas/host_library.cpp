#include "runtime/blas/host_library.h"

#include <filesystem>
#include <optional>
#include <utility>

#include <mutex>
#include "support/error.h"
#include "support/library.h"

namespace polywell::runtime {
namespace {

/// Any BLAS may be installed as libblas.so.3, so only its functions tell which it is.
std::optional<std::string> tuned_kind(const Library& library) {
  // Such as "OpenBLAS 0.3.21 DYNAMIC_ARCH NO_AFFINITY Zen MAX_THREADS=64".
  if (auto* configuration = library.find<const char*()>("openblas_get_config")) {
    const std::string words = configuration();
    const std::string release = words.substr(0, words.find(' ', words.find(' ') + 1));
    auto* core = library.find<const char*()>("openblas_get_corename");
    return core != nullptr ? fmt::format("{} for {}", release, core()) : release;
  }
  constexpr std::pair<const char*, const char*> kOthers[] = {{"MKL_Get_Version_String", "MKL"},
                                                             {"bli_info_get_version_str", "BLIS"},
                                                             {"flexiblas_get_version", "FlexiBLAS"},
                                                             {"ATL_buildinfo", "ATLAS"}};
  for (const auto& [function, kind] : kOthers) {
    if (library.find<void()>(function) != nullptr) return kind;
  }
  return std::nullopt;
}

HostBlas load_host_blas() {
  const std::string candidates[] = {"libopenblas.so.0", "libmkl_rt.so.2", "libblas.so.3"};
  const Library library(candidates);
  auto* sgemm = library.find<HostGemm<float>>("sgemm_");
  auto* dgemm = library.find<HostGemm<double>>("dgemm_");
  if (sgemm == nullptr || dgemm == nullptr) {
    fail("matmul without a GPU needs a BLAS: install OpenBLAS (libopenblas0)");
  }
  const std::string file = file_holding(reinterpret_cast<const void*>(sgemm));
  const std::optional<std::string> kind = tuned_kind(library);
  constexpr int kUsesPthreads = 1;
  auto* threading = library.find<int()>("openblas_get_parallel");
  const bool has_pool = threading != nullptr && threading() == kUsesPthreads;
  return {.sgemm = sgemm,
          .dgemm = dgemm,
          .path = std::filesystem::weakly_canonical(file),
          .kind = kind.value_or("the reference BLAS (or one that does not name itself)"),
          .is_tuned = kind.has_value(),
          .get_threads = has_pool ? library.find<int()>("openblas_get_num_threads") : nullptr,
          .set_threads = has_pool ? library.find<void(int)>("openblas_set_num_threads") : nullptr};
}

std::mutex serial_mutex;
int serial_users = 0;
int threads_before = 1;

}  // namespace

const HostBlas& host_blas() {
  static const HostBlas& blas = *new HostBlas(load_host_blas());
  return blas;
}

SerialBlas::SerialBlas() {
  const std::scoped_lock lock(serial_mutex);
  if (serial_users++ > 0) return;
  threads_before = host_blas().get_threads();
  host_blas().set_threads(1);
}

SerialBlas::~SerialBlas() {
  const std::scoped_lock lock(serial_mutex);
  if (--serial_users == 0) host_blas().set_threads(threads_before);
}

}  // namespace polywell::runtime
