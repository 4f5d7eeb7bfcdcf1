// Every scalar op on every dtype, on each back end, against the reference evaluator.

#include "reference/scalar_ops.h"

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/back_end.h"
#include "polywell/view.h"
#include "runtime/cpu/linker.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/launch_config.h"
#include "support/llvm_module.h"
#include "tests/harness/harness.h"
#include "tests/harness/kernel_sketch.h"

namespace polywell::test {
namespace {

using ir::Opcode;
using ir::Precision;
using ir::ScalarOp;
using reference::Element;
using Elements = std::vector<Element>;
using Id = KernelSketch::Id;

struct Case {
  ScalarOp op;
  DType to;
  Precision precision = Precision::Full;
};

Elements edge_values(DType dtype) {
  Elements values;
  if (is_floating(dtype)) {
    for (const double x : std::initializer_list<double>{
             0,   1e-40, 3e-7,  0.003, 0.0313, 0.06,  0.07,  0.5, 0.97, 1,    1.04,     2.5, 3,
             7.3, 80,    255.9, 464,   466,    61440, 65520, 3e9, 1e19, 3e38, INFINITY, NAN, 0.3}) {
      values.insert(values.end(), {{.real = x}, {.real = -x}});
    }
  } else {
    for (const int64_t x : std::initializer_list<int64_t>{0, 1, 2, 6, 7, 8, 31, 32, 63, 127, 32767,
                                                          INT32_MAX, (1 << 24) + 1, INT64_MAX}) {
      values.insert(values.end(), {{.integer = x}, {.integer = ~x}});
    }
  }
  reference::cast(is_floating(dtype) ? f64 : i64, dtype, values);
  return values;
}

std::vector<Case> ops_on(DType dtype, int lanes) {
  std::vector<Case> ops;
  for (const ir::OpInfo& op : ir::op_table()) {
    if (op.domain == ir::Domain::Any || !op.accepts(dtype)) continue;
    ops.push_back({op.op, op.is(ir::kCompares) ? boolean : dtype});
    if (dtype == f32 && !op.is(ir::kCompares)) ops.push_back({op.op, f32, Precision::Fast});
  }
  if (dtype == f16 || dtype == bf16) {
    for (const ScalarOp op :
         {ScalarOp::Add, ScalarOp::Sub, ScalarOp::Mul, ScalarOp::Max, ScalarOp::Min})
      ops.push_back({op, dtype});
  }
  for (const DType to : kAllDTypes) {
    if (lanes * size_of(to) <= 16) ops.push_back({ScalarOp::Cast, to});
  }
  return ops;
}

/// Parameters: the two operands, then one output for each op. A thread does one vector.
ir::Kernel kernel_for(DType dtype, int lanes, const std::vector<Case>& ops, int threads) {
  KernelSketch k;
  k.kernel.threads = threads;
  const Id first = k.index(ir::IndexOp::Mul, {k.add(Opcode::BlockId, {i32}), k.index(threads)});
  const Id thread = k.index(ir::IndexOp::Add, {first, k.add(Opcode::ThreadId, {i32})});
  const Id offset = k.index(ir::IndexOp::Mul, {thread, k.index(lanes)});
  const Id a = k.load(k.input(dtype), offset, lanes);
  const Id b = k.load(k.input(dtype), offset, lanes);
  for (const Case& op : ops) {
    std::vector<Id> operands = {a, b, a};
    operands.resize(info(op.op).operands);
    const Id result = k.map(op.op, {op.to, lanes}, operands, op.precision);
    k.store(k.output(op.to), offset, result);
  }
  return k.kernel;
}

void run(const ir::Kernel& kernel, int64_t blocks, const std::vector<Array>& arrays,
         Device device) {
  const compiler::DiskCache no_cache({}, false);
  const runtime::Kernel built =
      compiler::BackEnd(device.target(), false, {}, no_cache).compile({&kernel, 1})[0];
  std::vector<void*> pointers;
  for (const Array& array : arrays) pointers.push_back(array.data());
  if (device == Device::cpu()) {
    const LoadedCode code = runtime::link_kernel(built.code, kernel.name);
    return cpu_threads().run(code.entry, static_cast<void*>(pointers.data()), 0, blocks, 1);
  }
  std::vector<void*> parameters;
  for (void*& pointer : pointers) parameters.push_back(static_cast<void*>(&pointer));
  const runtime::ContextScope context(device);
  const runtime::Driver& api = context->driver;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  const bool takes_cubin = api.simulator.attach_ptx == nullptr && !built.code.empty();
  api.check(api.ModuleLoadData(&module, (takes_cubin ? built.code : built.ptx).c_str()), "load");
  api.check(api.ModuleGetFunction(&function, module, kernel.name.c_str()), "find the kernel");
  const runtime::LaunchConfig config(blocks, kernel.threads, nullptr);
  api.check(api.LaunchKernelEx(&config, function, parameters.data(), nullptr), "launch");
  device.synchronize();
}

Array upload(DType dtype, const Elements& elements, Device device) {
  std::vector<std::byte> bytes(elements.size() * size_of(dtype));
  reference::store(dtype, bytes.data(), 0, elements);
  return {View(bytes.data(), dtype, {std::ssize(elements)}), device};
}

bool is_close(const Case& op, double got, double want) {
  if (std::isnan(got) || std::isnan(want)) return std::isnan(got) && std::isnan(want);
  const bool is_fast = op.precision == Precision::Fast;
  const bool is_exact = op.op < ScalarOp::Rsqrt && op.op != ScalarOp::Pow && !is_fast;
  const bool has_zero_sign = op.op != ScalarOp::Max && op.op != ScalarOp::Min;
  if (got == want) return !has_zero_sign || std::signbit(got) == std::signbit(want);
  if (is_exact || std::isinf(want)) return false;
  const bool may_flush = op.op == ScalarOp::Sigmoid || (is_fast && op.op == ScalarOp::Exp);
  const double tiny = op.to == f64 ? 0x1p-1070 : may_flush ? 0x1p-126 : 0x1p-147;
  const double relative = is_fast ? 0x1p-16 : op.to == f32 ? 0x1p-20 : 0x1p-48;
  // Around its negative zeros, CUDA documents no relative bound for lgamma.
  const double scale = std::max(std::abs(want), op.op == ScalarOp::Lgamma ? 1.0 : 0.0);
  return std::abs(got - want) <= relative * scale + tiny;
}

void check_ops(DType dtype, int lanes, Device device) {
  SCOPED_TRACE(testing::Message() << lanes << " x " << name_of(dtype) << " on "
                                  << device.target().name());
  Elements a;
  Elements b;
  for (const Element x : edge_values(dtype)) {
    for (const Element y : edge_values(dtype)) {
      a.push_back(x);
      b.push_back(y);
    }
  }
  const int threads = device == Device::cpu() ? 1 : 32;
  const int64_t blocks = (std::ssize(a) - 1) / (threads * lanes) + 1;
  a.resize(blocks * threads * lanes, a[0]);
  b.resize(a.size(), a[0]);

  const std::vector<Case> ops = ops_on(dtype, lanes);
  std::vector<Array> arrays = {upload(dtype, a, device), upload(dtype, b, device)};
  for (const Case& op : ops) arrays.emplace_back(op.to, Dims{std::ssize(a)}, device);
  run(kernel_for(dtype, lanes, ops, threads), blocks, arrays, device);

  for (size_t k = 0; k < ops.size(); ++k) {
    const Case& op = ops[k];
    Elements got(a.size());
    reference::load(op.to, Array(arrays[k + 2], Device::cpu()).data(), 0, got);
    for (size_t i = 0; i < a.size(); ++i) {
      Element want = a[i];
      reference::apply(op.op, dtype, op.to, {&want, 1}, &b[i], &a[i]);
      if (is_floating(op.to) ? is_close(op, got[i].real, want.real)
                             : got[i].integer == want.integer)
        continue;
      const auto text = [](DType type, Element x) {
        return is_floating(type) ? testing::PrintToString(x.real) : std::to_string(x.integer);
      };
      ADD_FAILURE() << (op.precision == Precision::Fast ? "fast " : "") << info(op.op).name << "("
                    << text(dtype, a[i]) << ", " << text(dtype, b[i]) << ") as " << name_of(op.to)
                    << " is " << text(op.to, got[i]) << ", not " << text(op.to, want);
      break;
    }
  }
}

Device gpu() { return test_device() == Device::cpu() ? Device::simulator() : test_device(); }

TEST(ScalarOps, AgreeWithTheReferenceOnAGpu) {
  for (const DType dtype : kAllDTypes)
    check_ops(dtype, dtype == f32 || dtype == f64 ? 1 : 2, gpu());
}

TEST(ScalarOps, AgreeWithTheReferenceWhereAGpuLacksInstructions) {
  for (const DType dtype : {f8e4m3, f16, bf16, i16})
    check_ops(dtype, 4, Device::simulator("sm_75"));
  check_ops(bf16, 8, Device::simulator("sm_80"));
}

TEST(LongScalarOps, AgreeWithTheReferenceOnFullVectorsOfEachGpu) {
  for (const char* chip : {"sm_75", "sm_80", "sm_89", "sm_120"}) {
    for (const DType dtype : kAllDTypes)
      check_ops(dtype, 16 / size_of(dtype), Device::simulator(chip));
  }
}

#if POLYWELL_HAS_LLVM
TEST(ScalarOps, AgreeWithTheReferenceOnTheCpu) {
  for (const DType dtype : kAllDTypes) {
    for (const int lanes : {1, 8}) check_ops(dtype, lanes, Device::cpu());
  }
}
#endif

}  // namespace
}  // namespace polywell::test
