// Makes Driver API functions out of C++ ones that return nothing and throw Fault.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <span>
#include <string_view>

namespace polywell::simulator {

enum class Needs { Initialization, Nothing };

// Runs body(closure) under the driver's lock, and turns what it throws into a result.
CUresult call_locked(Needs needs, void (*body)(const void*), const void* closure);

template <typename Body>
CUresult call_locked(Needs needs, const Body& body) {
  return call_locked(
      needs, [](const void* closure) { (*static_cast<const Body*>(closure))(); }, &body);
}

template <auto kFunction, Needs kNeeds = Needs::Initialization, typename... Args>
CUresult locked(Args... arguments) {
  return call_locked(kNeeds, [&] { kFunction(arguments...); });
}

// While one exists, this thread is in a host function, which may not call the Driver API.
struct HostFunctionScope {
  HostFunctionScope();
  ~HostFunctionScope();
  HostFunctionScope(const HostFunctionScope&) = delete;
  HostFunctionScope& operator=(const HostFunctionScope&) = delete;
};

struct EntryPoint {
  std::string_view name;
  int version;  // The first CUDA version with this signature.
  void* address;
};

// The cast holds each function to the signature that the toolkit declares for that version.
#define POLYWELL_ENTRY_POINT(name, version, ...)                                           \
  EntryPoint {                                                                             \
    #name, version,                                                                        \
        reinterpret_cast<void*>(static_cast<PFN_##name##_v##version>(locked<__VA_ARGS__>)) \
  }

std::span<const EntryPoint> context_entry_points();
std::span<const EntryPoint> memory_entry_points();
std::span<const EntryPoint> copy_entry_points();
std::span<const EntryPoint> stream_entry_points();
std::span<const EntryPoint> graph_entry_points();
std::span<const EntryPoint> module_entry_points();
std::span<const EntryPoint> launch_entry_points();

}  // namespace polywell::simulator
