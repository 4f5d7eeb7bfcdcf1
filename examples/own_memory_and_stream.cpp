// Polywell inside an existing CUDA program, which keeps its own context, memory and stream.
//
// With the runtime API, pass cudaMalloc's pointers and a cudaStream_t in just the same way. This
// program loads the driver by hand only so that it builds on a machine without one.

#include <cuda.h>
#include <dlfcn.h>
#include <polywell/polywell.h>

#include <cstdio>
#include <cstdlib>

namespace pw = polywell;

namespace {

template <class Function, class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const lookup = library ? dlsym(library, "cuGetProcAddress_v2") : nullptr;
  void* function = nullptr;
  if (lookup) {
    reinterpret_cast<decltype(&cuGetProcAddress)>(lookup)(name, &function, 12000, 0, nullptr);
  }
  if (!function || reinterpret_cast<Function>(function)(arguments...) != CUDA_SUCCESS) {
    std::fprintf(stderr, "%s failed; this example needs an NVIDIA driver\n", name);
    std::exit(1);
  }
}

#define DRIVER(name, ...) call_driver<decltype(&(name))>(#name, __VA_ARGS__)

}  // namespace

int main() {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr x = 0;
  CUdeviceptr y = 0;
  std::vector<float> values = {3, 4, 0, 2};
  const size_t bytes = values.size() * sizeof(float);
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  DRIVER(cuMemAlloc, &x, bytes);
  DRIVER(cuMemAlloc, &y, bytes);
  DRIVER(cuMemcpyHtoDAsync, x, values.data(), bytes, stream);

  // Views own nothing, and the call only queues a kernel behind the copy above.
  const pw::Device gpu = pw::Device::cuda(0);
  const pw::Fusion above_least([](pw::Tensor rows) { return rows - amin(rows, 1, pw::keepdim); });
  above_least.run({pw::View(reinterpret_cast<void*>(x), pw::f32, {2, 2}, gpu)},
                  {pw::View(reinterpret_cast<void*>(y), pw::f32, {2, 2}, gpu)},
                  pw::Stream(gpu, stream));

  DRIVER(cuMemcpyDtoHAsync, values.data(), y, bytes, stream);
  DRIVER(cuStreamSynchronize, stream);
  DRIVER(cuMemFree, x);
  DRIVER(cuMemFree, y);
  std::printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  return values == std::vector<float>{0, 1, 0, 2} ? 0 : 1;
}
