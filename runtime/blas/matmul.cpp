#include "runtime/blas/matmul.h"

#include <algorithm>
#include <cstring>

#include "runtime/blas/blas.h"
#include "runtime/blas/host_library.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/launch_config.h"
#include "runtime/memory.h"
#include "support/error.h"

namespace polywell::runtime {
namespace {

size_t bytes_of(const View& view) { return view.elements() * size_of(view.dtype); }

/// The transpose of a [B, rows, columns] view as BLAS takes it, if its strides allow that.
std::optional<Gemm::Matrix> transpose_for_blas(const View& view) {
  for (const bool is_transposed : {false, true}) {
    const int inner = is_transposed ? 1 : 2;
    const int outer = is_transposed ? 2 : 1;
    const int64_t leading = view.sizes[outer] == 1 ? view.sizes[inner] : view.strides[outer];
    const bool is_contiguous = view.sizes[inner] == 1 || view.strides[inner] == 1;
    if (is_contiguous && leading >= view.sizes[inner] && leading <= INT32_MAX) {
      return Gemm::Matrix{view.data, is_transposed, static_cast<int>(leading), view.strides[0]};
    }
  }
  return std::nullopt;
}

void queue_packing(const View& from, const View& to, const Stream& stream) {
  constexpr int kThreads = 256;
  const int64_t words = size_of(from.dtype) / 2;
  const int64_t count = from.elements() * words;
  int64_t values[] = {reinterpret_cast<int64_t>(to.data),
                      reinterpret_cast<int64_t>(from.data),
                      count,
                      from.sizes[1],
                      from.sizes[2],
                      from.strides[0],
                      from.strides[1],
                      from.strides[2],
                      words};
  void* parameters[std::size(values)];
  for (size_t i = 0; i < std::size(values); ++i) parameters[i] = &values[i];
  const ContextScope context(stream.device());
  const LaunchConfig config((count + kThreads - 1) / kThreads, kThreads, handle_of(stream));
  const Driver& api = context->driver;
  api.check(api.LaunchKernelEx(&config, context->builtin("pack_matrices"), parameters, nullptr),
            "pack an operand of matmul");
}

/// Goes through a row-major copy in `scratch` where it has to.
Gemm::Matrix operand_of(View view, const Stream& stream, std::optional<ScratchMemory>& scratch) {
  if (const auto matrix = transpose_for_blas(view)) return *matrix;
  const bool is_repeated = view.strides[0] == 0;
  if (is_repeated) view.sizes[0] = 1;
  View packed(scratch.emplace(bytes_of(view), stream).data(), view.dtype, view.sizes, view.device);
  if (view.device.kind == Device::Kind::Cpu) {
    copy(view, packed);
  } else {
    queue_packing(view, packed, stream);
  }
  if (is_repeated) packed.strides[0] = 0;
  return *transpose_for_blas(packed);
}

/// The simulator's memory is the host's, so a host function in the stream stands in for cuBLAS.
void queue_on_simulator(const Gemm& gemm, const Context& context, const Stream& stream) {
  struct Job {
    Gemm gemm;
    const Driver& driver;
    bool is_replayed;
  };
  const auto perform = [](void* data) {
    const auto* job = static_cast<Job*>(data);
    const Gemm& g = job->gemm;
    compute_on_host(g);
    job->driver.simulator.mark_written(device_address(g.c),
                                       uint64_t{1} * g.batch * g.m * g.n * size_of(g.result_dtype));
    if (!job->is_replayed) delete job;
  };
  host_blas();  // Its absence is an Error here, where the caller can catch it.
  auto job =
      std::make_unique<Job>(Job{gemm, context.driver, context.is_capturing(handle_of(stream))});
  context.driver.check(context.driver.LaunchHostFunc(handle_of(stream), perform, job.get()),
                       "queue matmul");
  std::ignore = job.release();
}

void fill_with_zeros(const View& view, const Stream& stream) {
  if (view.device.kind == Device::Kind::Cpu) {
    std::memset(view.data, 0, bytes_of(view));
    return;
  }
  const ContextScope context(view.device);
  const Driver& api = context->driver;
  api.check(api.MemsetD8Async(device_address(view.data), 0, bytes_of(view), handle_of(stream)),
            "clear the result of matmul");
}

bool is_product(const ExternalCall& call) {
  if (call.operands.size() != 2 || call.results.size() != 1) return false;
  const View& a = call.operands[0];
  const View& b = call.operands[1];
  const View& c = call.results[0];
  const bool widens = (a.dtype == f16 || a.dtype == bf16) && c.dtype == f32;
  return a.rank() == 3 && c.rank() == 3 && c.dtype >= f16 && (a.dtype == c.dtype || widens) &&
         b.dtype == a.dtype && a.sizes == Dims{c.sizes[0], c.sizes[1], a.sizes[2]} &&
         b.sizes == Dims{c.sizes[0], a.sizes[2], c.sizes[2]};
}

void multiply(const ExternalCall& call, bool allows_tf32) {
  if (!is_product(call)) {
    fail(
        "polywell.matmul{} takes [B, M, K] and [B, K, N] and gives [B, M, N], all of f16, bf16, "
        "f32 "
        "or f64, or f32 from f16 or bf16",
        allows_tf32 ? "_tf32" : "");
  }
  const View& left = call.operands[0];
  const View& right = call.operands[1];
  const View& result = call.results[0];
  if (result.elements() == 0) return;
  if (left.sizes[2] == 0) return fill_with_zeros(result, call.stream);
  if (std::max(std::ranges::max(left.sizes), right.sizes[2]) > INT32_MAX) {
    fail("matmul: BLAS takes sizes below 2^31, not {} by {}", to_string(left), to_string(right));
  }

  // A row-major C = A B is, column-major, the transposes multiplied the other way round.
  std::optional<ScratchMemory> scratch[2];
  const Gemm gemm{.dtype = left.dtype,
                  .result_dtype = result.dtype,
                  .allows_tf32 = allows_tf32,
                  .batch = static_cast<int>(result.sizes[0]),
                  .m = static_cast<int>(result.sizes[2]),
                  .n = static_cast<int>(result.sizes[1]),
                  .k = static_cast<int>(left.sizes[2]),
                  .a = operand_of(right, call.stream, scratch[0]),
                  .b = operand_of(left, call.stream, scratch[1]),
                  .c = result.data};
  if (result.device.kind == Device::Kind::Cpu) return compute_on_cpu_threads(gemm);
  const ContextScope context(result.device);
  // cuBLAS cannot run on the simulator, also where that takes the place of libcuda.so.1.
  const bool is_simulated = context->driver.simulator.mark_written != nullptr;
  (is_simulated ? queue_on_simulator : queue_on_cublas)(gemm, *context, call.stream);
}

}  // namespace

void matmul(const ExternalCall& call) { multiply(call, /*allows_tf32=*/false); }

void matmul_tf32(const ExternalCall& call) { multiply(call, /*allows_tf32=*/true); }

}  // namespace polywell::runtime
