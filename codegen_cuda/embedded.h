#pragma once

// Written at build time by embed.cmake.

namespace polywell::codegen_cuda {

/// The files of device/, one after another.
extern const char kDeviceCode[];

}  // namespace polywell::codegen_cuda
