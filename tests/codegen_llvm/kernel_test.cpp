// Hand-written kernels, compiled and run on this machine.

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "codegen_llvm/emit.h"
#include "runtime/cpu/linker.h"
#include "support/llvm_module.h"
#include "tests/harness/kernel_sketch.h"

namespace polywell::codegen_llvm {
namespace {

using ir::Opcode;
using ir::Precision;
using ir::ScalarOp;
using test::KernelSketch;
using testing::ElementsAre;
using Id = KernelSketch::Id;

/// The parameters are all 64-bit words.
void run(const KernelSketch& sketch, const std::vector<const void*>& parameters, int64_t blocks = 1,
         int vector_bytes = llvm_module().vector_bytes) {
  ir::verify(sketch.kernel);
  const LlvmModule& llvm = llvm_module();
  const std::string text = emit(sketch.kernel, ir::cpu_target(1, vector_bytes));
  const LoadedCode code =
      runtime::link_kernel(llvm.compile(text, CodeForm::Object), sketch.kernel.name);
  cpu_threads().run(code.entry, static_cast<const void*>(parameters.data()),
                    sketch.kernel.shared_bytes, blocks, 2);
}

/// The op on each element. Their number is a multiple of 16.
template <class Out, class In>
std::vector<Out> mapped(ScalarOp op, DType from, DType to, const std::vector<In>& x,
                        Precision precision = Precision::Full) {
  KernelSketch k;
  const Id offset = k.index(ir::IndexOp::Mul, {k.add(Opcode::BlockId, {i32}), k.index(16)});
  const Id result = k.map(op, {to, 16}, {k.load(k.input(from), offset, 16)}, precision);
  k.store(k.output(to), offset, result);
  std::vector<Out> y(x.size());
  run(k, {x.data(), y.data()}, std::ssize(x) / 16);
  return y;
}

/// Every `step`th bit pattern, and the edges of the functions' ranges.
std::vector<float> float_samples(uint32_t step) {
  std::vector<float> x;
  for (const float edge :
       {0.0F, 1.0F, INFINITY, NAN, 0x1p-149F, 0x1p-126F, 0x1.fffffep127F, 88.72F, 88.73F, 103.9F,
        127.99F, 128.0F, 149.0F, 464.0F, 61440.0F, 65520.0F, 0x1p20F}) {
    for (const float near : {std::nextafter(edge, 0.0F), edge, std::nextafter(edge, INFINITY)}) {
      x.insert(x.end(), {near, -near});
    }
  }
  for (uint64_t bits = 0; bits >> 32 == 0; bits += step)
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  x.resize(x.size() / 16 * 16);
  return x;
}

/// In units of the last place of the exact result; infinite if a special value is wrong.
double ulp_error(float got, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(exact)) return std::isnan(got) ? 0 : INFINITY;
  if (std::isnan(got) || std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (std::isinf(rounded)) return got == rounded ? 0 : INFINITY;
  return std::abs(got - exact) / std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
}

void check_error_bounds(uint32_t step) {
  struct Case {
    ScalarOp op;
    double (*exact)(double);
    double ulps;  // As in docs/cpu.md.
  };
  const Case cases[] = {
      {ScalarOp::Exp, std::exp, 1.5},
      {ScalarOp::Exp2, std::exp2, 1.5},
      {ScalarOp::Expm1, std::expm1, 2},
      {ScalarOp::Log, std::log, 1.5},
      {ScalarOp::Log2, std::log2, 2},
      {ScalarOp::Log10, std::log10, 2.5},
      {ScalarOp::Log1p, std::log1p, 2},
      {ScalarOp::Tanh, std::tanh, 3},
      {ScalarOp::Erf, std::erf, 6},
      {ScalarOp::Sin, std::sin, 2.5},
      {ScalarOp::Cos, std::cos, 2.5},
      {ScalarOp::Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
  };

  const std::vector<float> x = float_samples(step);
  for (const Case& c : cases) {
    for (const Precision precision : {Precision::Full, Precision::Fast}) {
      const std::vector<float> y = mapped<float>(c.op, f32, f32, x, precision);
      std::pair<double, float> worst;
      for (size_t i = 0; i < x.size(); ++i) {
        const double exact = c.exact(x[i]);
        const bool is_fast = precision == Precision::Fast;
        if (c.op == ScalarOp::Sigmoid && exact < 0x1p-126 && y[i] == 0) continue;
        if (is_fast && std::abs(y[i] - exact) <= 0x1p-16 * std::abs(exact)) continue;
        const double error = ulp_error(y[i], exact);
        if (error > worst.first) worst = {error, x[i]};
      }
      EXPECT_LE(worst.first, c.ulps) << info(c.op).name << " of " << worst.second;
    }
  }
}

TEST(CpuMath, StaysWithinItsErrorBounds) { check_error_bounds(32771); }
TEST(LongCpuMath, StaysWithinItsErrorBoundsOnADenseSample) { check_error_bounds(307); }

TEST(CpuMath, ErfinvInvertsErf) {
  std::vector<double> y = {1e-300,      1e-9, 0.009, 0.011, 0.3, 0.5, 0.9, 0.999999,
                           1 - 0x1p-53, -0.7, -1e-3, 0.1,   0.2, 0,   1,   2};
  const std::vector<double> x = mapped<double>(ScalarOp::Erfinv, f64, f64, y);
  for (int i = 0; i < 13; ++i) {
    EXPECT_NEAR(std::erf(x[i]) / y[i], 1, 1e-15) << y[i];
    EXPECT_NEAR(std::erfc(x[i]) / (1 - y[i]), 1, 1e-13) << y[i];
  }
  EXPECT_THAT(std::span(x).last(3), ElementsAre(0, INFINITY, testing::IsNan()));
}

template <class Bits>
void check_conversions(DType dtype) {
  SCOPED_TRACE(name_of(dtype));
  std::vector<Bits> codes(1 << 8 * sizeof(Bits));
  std::iota(codes.begin(), codes.end(), 0);
  const std::vector<float> values = mapped<float>(ScalarOp::Cast, dtype, f32, codes);
  std::vector<float> x = float_samples(262147);
  for (size_t i = 0; i < codes.size(); ++i) {
    if (!std::isnan(values[i])) {
      ASSERT_EQ(ir::Number::of(dtype, values[i]).bits(), i);
    }
    x.push_back(std::midpoint(values[i], values[(i + 1) % codes.size()]));
  }
  const std::vector<Bits> rounded = mapped<Bits>(ScalarOp::Cast, f32, dtype, x);
  for (size_t i = 0; i < x.size(); ++i) {
    const ir::Number want = ir::Number::of(dtype, x[i]);
    ASSERT_TRUE(std::isnan(want.real) ? std::isnan(values[rounded[i]]) : rounded[i] == want.bits())
        << x[i];
  }
}

TEST(CpuCasts, NarrowFloatsRoundTripAndRoundTiesToEven) {
  check_conversions<uint16_t>(bf16);
  check_conversions<uint16_t>(f16);
  check_conversions<uint8_t>(f8e4m3);
  check_conversions<uint8_t>(f8e5m2);
}

TEST(CpuCasts, FloatsReachIntegersThroughASaturatedI64) {
  const std::vector<float> x = float_samples(262147);
  const std::vector<int16_t> y = mapped<int16_t>(ScalarOp::Cast, f32, i16, x);
  for (size_t i = 0; i < x.size(); ++i) ASSERT_EQ(y[i], ir::Number::of(i16, x[i]).integer) << x[i];
}

TEST(CpuLanes, APackOfExtractsTransposes) {
  for (const auto& [rows, columns] : {std::pair(8, 8), {4, 16}, {16, 2}, {1, 4}}) {
    KernelSketch k;
    const Id x = k.input(i16);
    const Id y = k.output(i16);
    std::vector<Id> loaded;
    for (int r = 0; r < rows; ++r) loaded.push_back(k.load(x, k.index(r * columns), columns));
    std::vector<int16_t> want;
    for (int c = 0; c < columns; ++c) {
      std::vector<Id> parts;
      for (int r = 0; r < rows; ++r) {
        parts.push_back(k.add(Opcode::Extract, {i16}, {loaded[r]}, c));
        want.push_back(static_cast<int16_t>(r * columns + c));
      }
      k.store(y, k.index(c * rows), k.add(Opcode::Pack, {i16, rows}, parts));
    }
    std::vector<int16_t> in(want.size());
    std::vector<int16_t> out(want.size());
    std::iota(in.begin(), in.end(), 0);
    run(k, {in.data(), out.data()});
    EXPECT_EQ(out, want) << rows << " by " << columns;
  }
}

TEST(CpuMemory, PartsAndMasksLeaveOtherElementsAlone) {
  for (const int vector_bytes : {16, 32}) {
    KernelSketch k;
    const Id x = k.input(i32);
    const Id y = k.output(i32);
    const Id no = k.constant(boolean, 0);
    const Id part = k.add(Opcode::LoadPart, {i32, 4}, {x, k.index(-1), k.index(1), k.index(9)});
    k.add(Opcode::StorePart, k.kNothing, {y, k.index(0), part, k.index(-5), k.index(3)});
    k.store(y, k.index(4), k.add(Opcode::Load, {i32, 2}, {x, k.index(1 << 30), no}));
    k.add(Opcode::Store, k.kNothing, {y, k.index(3), part, no});
    const std::vector<int32_t> in = {1, 2, 3};
    std::vector<int32_t> out(7, -1);
    run(k, {in.data(), out.data()}, 1, vector_bytes);
    EXPECT_THAT(out, ElementsAre(0, 1, 2, -1, 0, 0, -1));
  }
}

TEST(CpuMemory, APartNeverTouchesThePageBesideIt) {
  const auto page = static_cast<size_t>(getpagesize());
  auto* pages =
      static_cast<char*>(mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
  const std::span<int16_t> in(reinterpret_cast<int16_t*>(pages + page), page / sizeof(int16_t));
  std::iota(in.begin(), in.end(), 1);
  const auto size = static_cast<int16_t>(in.size());
  const auto part = [&](int offset, int begin, int end) {
    KernelSketch k;
    const Id x = k.input(i16);
    const Id lanes =
        k.add(Opcode::LoadPart, {i16, 4}, {x, k.index(offset), k.index(begin), k.index(end)});
    k.store(k.output(i16), k.index(0), lanes);
    std::vector<int16_t> out(4, -1);
    run(k, {in.data(), out.data()}, 1, 16);
    return out;
  };
  EXPECT_THAT(part(-2, 2, 4), ElementsAre(0, 0, 1, 2));
  EXPECT_THAT(part(5, 1, 3), ElementsAre(0, 7, 8, 0));
  EXPECT_THAT(part(size - 4, 0, 1), ElementsAre(size - 3, 0, 0, 0));
  EXPECT_THAT(part(size - 1, 0, 1), ElementsAre(size, 0, 0, 0));
  EXPECT_THAT(part(size, 0, 0), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(part(-8, 8, 12), ElementsAre(0, 0, 0, 0));
  munmap(pages, 3 * page);
}

TEST(CpuLoops, CarriesAdvanceTogether) {
  KernelSketch k;
  const Id y = k.output(i32);
  const std::vector<Id> fibonacci =
      k.loop(k.index(10), {k.index(0), k.index(1)}, [&](Id, const std::vector<Id>& x) {
        return std::vector{x[1], k.index(ir::IndexOp::Add, x)};
      });
  k.store(y, k.index(0), k.add(Opcode::Pack, {i32, 2}, fibonacci));
  std::vector<int32_t> out(2);
  run(k, {out.data()});
  EXPECT_THAT(out, ElementsAre(55, 89));
}

TEST(CpuRandom, PhiloxGivesThePublishedWordsAloneAndInAVector) {
  KernelSketch k;
  const Id y = k.output(i32);
  const Id state = k.input(i64);
  k.kernel.parameters.back().is_random_state = true;
  std::vector<Id> draws;
  for (int position = 0; position < 4; ++position) {
    draws.push_back(k.add(Opcode::Philox, {i32, 4}, {state, k.index(position)}));
    k.store(y, k.index(4 * position), draws.back());
  }
  k.store(y, k.index(16), k.add(Opcode::Pack, {i32, 16}, draws));
  std::vector<uint32_t> out(32);
  run(k, {out.data(), nullptr, nullptr, nullptr});
  EXPECT_THAT(std::span(out).first(4), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(std::span(out).last(16), testing::ElementsAreArray(out.data(), 16));
}

}  // namespace
}  // namespace polywell::codegen_llvm
