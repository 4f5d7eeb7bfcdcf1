#pragma once

#include <cuda.h>
#include <fmt/core.h>

#include <string>

namespace polywell::simulator {

// Thrown anywhere in the simulator; the Driver API returns `code` and keeps `message`.
struct Fault {
  CUresult code = CUDA_SUCCESS;
  std::string message;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_fault(CUresult code, fmt::string_view text,
                                                               fmt::format_args arguments) {
  throw Fault{code, fmt::vformat(text, arguments)};
}

template <typename... Args>
[[noreturn]] void fail(CUresult code, fmt::string_view text, const Args&... arguments) {
  throw_fault(code, text, fmt::make_format_args(arguments...));
}

}  // namespace polywell::simulator
