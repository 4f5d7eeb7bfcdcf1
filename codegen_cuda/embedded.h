#pragma once

// Written at build time by embed.cmake.

namespace polywell::codegen_cuda {

/// The files of device/, one after another.
extern const char kDeviceCode[];

/// A hash of this folder's sources.
extern const char kSourceDigest[];

}  // namespace polywell::codegen_cuda
