#include "codegen_cuda/nvrtc.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <optional>

#include "codegen_cuda/nvrtc_library.h"
#include "codegen_cuda/signal_keeper.h"
#include "support/error.h"

namespace polywell::codegen_cuda {
namespace {

class NvrtcProgram {
 public:
  NvrtcProgram(const std::string& source, const std::string& file) {
    check(api_.nvrtcCreateProgram(&program_, source.c_str(), file.c_str(), 0, nullptr, nullptr));
  }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;
  ~NvrtcProgram() { api_.nvrtcDestroyProgram(&program_); }

  nvrtcResult compile(const std::vector<std::string>& flags) {
    std::vector<const char*> pointers;
    for (const std::string& flag : flags) pointers.push_back(flag.c_str());
    return api_.nvrtcCompileProgram(program_, static_cast<int>(pointers.size()), pointers.data());
  }

  std::string log() const { return text(api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog); }
  std::string ptx() const { return text(api_.nvrtcGetPTXSize, api_.nvrtcGetPTX); }
  std::string cubin() const { return bytes(api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN); }

 private:
  using GetSize = nvrtcResult (*)(nvrtcProgram, size_t*);
  using GetBytes = nvrtcResult (*)(nvrtcProgram, char*);

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail("NVRTC failed: {}", api_.nvrtcGetErrorString(result));
  }

  std::string bytes(GetSize get_size, GetBytes get) const {
    size_t size = 0;
    check(get_size(program_, &size));
    std::string result(size, '\0');
    check(get(program_, result.data()));
    return result;
  }

  std::string text(GetSize get_size, GetBytes get) const {
    std::string result = bytes(get_size, get);
    while (result.ends_with('\0')) result.pop_back();
    return result;
  }

  const NvrtcLibrary& api_ = nvrtc_library();
  nvrtcProgram program_ = nullptr;
};

/// The newest architecture that NVRTC knows and whose PTX runs on `sm`.
int architecture_for(int sm, const NvrtcInfo& nvrtc) {
  const auto above = std::ranges::upper_bound(nvrtc.architectures, sm);
  if (above == nvrtc.architectures.begin()) {
    fail("NVRTC {}.{} does not support sm_{}; its oldest is sm_{}", nvrtc.major, nvrtc.minor, sm,
         *above);
  }
  return above[-1];
}

std::vector<std::string> flags_for(int architecture, bool line_info, const NvrtcInfo& nvrtc) {
  std::vector<std::string> flags = {
      fmt::format("--gpu-architecture=sm_{}", architecture),
      "--std=c++17",
      // The graph has decided which products fuse, so that recomputed values have the same bits.
      "--fmad=false",
      "--ptxas-options=--verbose",
      "--modify-stack-limit=false",
  };
  const std::pair version(nvrtc.major, nvrtc.minor);
  if (version >= std::pair(12, 4)) flags.emplace_back("--minimal");
  // A hit in NVRTC's own cache would come without the statistics.
  if (version >= std::pair(12, 9)) flags.emplace_back("--no-cache");
  if (line_info) flags.emplace_back("--generate-line-info");
  return flags;
}

/// The number just before `label`, as in "Used 32 registers", or 0 if the label is absent.
int number_before(std::string_view log, std::string_view label) {
  const size_t end = log.find(label);
  if (end == std::string_view::npos) return 0;
  const size_t begin = log.find_last_not_of("0123456789", end - 1) + 1;
  int number = 0;
  std::from_chars(log.data() + begin, log.data() + end, number);
  return number;
}

Resources read_resources(std::string_view log, std::string_view name) {
  const size_t start = log.find(fmt::format("Function properties for {}\n", name));
  if (start == std::string_view::npos) {
    fail("the source defines no extern \"C\" kernel named {}", name);
  }
  log = log.substr(start, log.find('\n', log.find(" registers", start)) - start);
  return {
      .registers = number_before(log, " registers"),
      .spill_bytes =
          number_before(log, " bytes spill stores") + number_before(log, " bytes spill loads"),
      .static_shared_bytes = number_before(log, " bytes smem"),
      .local_bytes = number_before(log, " bytes stack frame"),
  };
}

Binary compile_with(const std::vector<std::string>& flags, std::string_view source,
                    std::string_view name, const std::string& file) {
  NvrtcProgram program(std::string(source), file);
  if (const nvrtcResult result = program.compile(flags); result != NVRTC_SUCCESS) {
    fail("NVRTC could not compile {} ({}):\n{}", name, nvrtc_library().nvrtcGetErrorString(result),
         program.log());
  }
  return {program.ptx(), program.cubin(), read_resources(program.log(), name)};
}

}  // namespace

const NvrtcInfo& nvrtc_info() { return nvrtc_library().info; }

Binary compile(std::string_view source, std::string_view name, const CompileOptions& options) {
  const NvrtcInfo& nvrtc = nvrtc_info();
  static std::once_flag is_first;
  std::optional<SignalKeeper> keeper;
  std::call_once(is_first, [&] {
    preload_builtins(nvrtc);
    keeper.emplace(reinterpret_cast<const void*>(nvrtc_library().nvrtcVersion));
  });

  const int architecture = architecture_for(options.sm, nvrtc);
  const std::string folder = options.directory.empty() ? "" : options.directory + "/";
  const std::string file = fmt::format("{}{}.cu", folder, name);
  std::vector<std::string> flags = flags_for(architecture, options.line_info, nvrtc);
  Binary binary = compile_with(flags, source, name, file);
  // Left to choose how many blocks should fit, ptxas sometimes spills to make room for one more.
  // The option that stops it came with 12.3.
  if (binary.resources.spill_bytes > 0 && binary.ptx.find(".minnctapersm") == std::string::npos &&
      std::pair(nvrtc.major, nvrtc.minor) >= std::pair(12, 3)) {
    flags.emplace_back("--ptxas-options=--minnctapersm=1");
    binary = compile_with(flags, source, name, file);
  }
  if (architecture != options.sm) binary.cubin.clear();
  return binary;
}

}  // namespace polywell::codegen_cuda
