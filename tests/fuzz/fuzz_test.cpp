// Random graphs against the reference evaluator. For a longer search:
//
//     POLYWELL_FUZZ_FIRST=5000 POLYWELL_FUZZ_COUNT=10000 fuzz_tests --gtest_filter='LongFuzz.*'

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "compiler/pipeline/pipeline.h"
#include "polywell/error.h"
#include "polywell/settings.h"
#include "tests/fuzz/case.h"
#include "tests/fuzz/gradients.h"
#include "tests/harness/harness.h"
#include "tools/workload.h"

namespace polywell::test {
namespace {

/// While it lives, a crash or a hang prints the case.
class LastWords {
 public:
  explicit LastWords(const std::string& words) {
    words_ = words + "\n";
    for (const int signal : kSignals) std::signal(signal, speak);
    alarm(120);
  }
  ~LastWords() {
    alarm(0);
    for (const int signal : kSignals) std::signal(signal, SIG_DFL);
  }

 private:
  static void speak(int signal) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, words_.data(), words_.size());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static constexpr int kSignals[] = {SIGSEGV, SIGFPE, SIGILL, SIGABRT, SIGALRM};
  static inline std::string words_;
};

/// Scheduling and lowering cost little beside NVRTC and LLVM, and verify what they make.
void lower_for_other_targets(const Case& subject, uint64_t seed) {
  const ir::Graph graph = tools::Workload::parse(subject.text, "fuzz.pw").graph();
  scheduler::Options options{.batch_invariant = subject.batch_invariant, .tf32 = subject.tf32};
  if (subject.products != Products::Fastest) {
    options.generates_products = subject.products == Products::Generated;
  }
  for (const int sm : {0, 75, 90}) {
    options.seed = seed + sm;
    try {
      const ir::Target target = sm == 0 ? ir::cpu_target(4, 32) : ir::cuda_target(sm);
      compiler::make_program(graph, target, options);
    } catch (const Error& error) {
      Case other{subject.text, sm == 0 ? "cpu" : "sm_" + std::to_string(sm), 0, seed + sm};
      other.products = subject.products;
      other.batch_invariant = subject.batch_invariant;
      other.tf32 = subject.tf32;
      ADD_FAILURE() << "seed " << seed << ": " << error.what() << "\n" << to_string(shrink(other));
      return;
    }
  }
}

enum class Depth : uint8_t { Lower, Run };

void search(uint64_t first, uint64_t count, Depth depth, Case (*draw)(uint64_t) = generate) {
  Settings quiet = settings();
  quiet.cache = false;
  quiet.dump_dir = scratch_folder();
  configure(quiet);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const std::string label = "seed " + std::to_string(seed) + ": ";
    Case subject;
    {
      const LastWords last_words(label + "while generating");
      subject = draw(seed);
    }
    const LastWords last_words(label + to_string(subject));
    if (depth == Depth::Lower || find_fault(subject).empty()) {
      lower_for_other_targets(subject, seed);
    } else {
      const Case small = shrink(subject);
      ADD_FAILURE() << label << find_fault(small) << "\n" << to_string(small);
    }
    if ((seed + 1 - first) % 100 == 0) std::cerr << label << "done\n";
  }
}

void search_gradients(uint64_t first, uint64_t count) {
  const auto draw_and_check = [](uint64_t seed) {
    const Case subject = generate_with_gradients(seed);
    EXPECT_EQ(check_against_differences(subject, seed), "") << "seed " << seed << "\n"
                                                            << subject.text;
    EXPECT_EQ(check_as_pair(subject), "") << "seed " << seed << "\n" << subject.text;
    return subject;
  };
  search(first, count, Depth::Run, draw_and_check);
}

uint64_t variable(const char* name, uint64_t fallback) {
  const char* value = std::getenv(name);
  return value ? std::stoull(value) : fallback;
}

const Case kRegressions[] = {
    // Keys ran ahead of the index that gathers them.
    {.text = R"(
size A = 8
input of_A: u8[A]
size B = 12
input of_B: u8[B]
size C = 2
input of_C: u8[C]
input p0: i64[24] = randint(0, 24, [24])
input v0: f64[1, (1 * 2), B, 16] = randint(-3, 5, [1, (1 * 2), B, 16])
input v1: f64[1, 24, 1, 16] = randint(-3, 5, [1, 24, 1, 16])
v2 = sum(cast(v0, f64)[..., None, :] * flatten(expand(index_select(transpose(v1, 1, 2), 2, p0)[:, :, None], [1, 1, 2, 24, 16]), 1, 2)[:, :, None], -1)
input v3: i64[1, 1, 1, 1] = randint(1, 24 + 1, [1, 1, 1, 1])
input v4: f64[1, 1, 24, 16] = randint(1, 17, [1, 1, 24, 16])
v5 = cast(sum(softmax(((v2 / 16) + where(((arange(24) < v3) & (arange(B)[:, None] >= arange(24))), 0.0, -inf)), -1)[..., None] * flatten(expand(index_select(v4, 2, p0)[:, :, None], [1, 1, 2, 24, 16]), 1, 2)[:, :, None], -2), f64)
output v5
)",
     .device = "sm_80",
     .layout = 345,
     .products = Products::Generated},
    // A second sweep took a load that the first had carried out of its loop.
    {.text = R"(
size B = 24
size C = 2
input of_A: u8[2]
input of_B: u8[B]
input of_C: u8[C]
input scale: int = 2
input rate: float = 0.3
input v0: bf16[3, B, C] = randint(-3, 5, [3, B, C])
v2 = 1 - log_softmax(cast(v0, f32) / 4, 1)
output v2)",
     .schedule = 787,
     .layout = 874},
    // A store of the second phase asked the cache for lines during the first.
    {.text = R"(
size A = 33
size B = 24
input of_A: u8[A]
input of_B: u8[B]
input of_C: u8[2]
input scale: int = 2
input rate: float = 0.3
input v0: i64[B, A] = randint(-3, 5, [B, A])
v8 = maximum(prod(cast(v0 > 0, f32) * 2 - 1, [1], true), sum(v0, [0], true))
output v8)",
     .layout = 816},
    // `true and x` became x, and lost the lanes that only the constant had.
    {.text = R"(
input c: f32[4, 1] = 2
x = expand(c, [4, 33])
y = log_softmax(x, 1)
s = all(x, 0)
output y, s)",
     .device = "cpu"},
    // A group recomputed a producer's value, and the edge that it left behind closed a cycle.
    {.text = R"(
size A = 64
input of_A: u8[A]
input of_B: u8[1]
input of_C: u8[4]
input scale: int = 2
input rate: float = 0.3
input v0: f32[1, A] = randint(-3, 5, [1, A])
v1 = clamp(v0, -2, 4)
v2 = v1 >= -1
v3 = index_select(v2, 0, cast(flatten(v2), i64) % size(v2, 0))
v4 = fmod(v3, 3)
v5 = gather(v4, 0, argmax(v4, 0, true))
v7 = ~fmod(v5, 2)
v8 = amax(v0, [0, 1], true)
v9 = argmin(v4, [1], true)
v10 = gather(v3, 0, expand(cast(v9, i64) % size(v3, 0), size(v3)))
v11 = cat([v1, abs(v0)], 0)
v13 = chunk(roll(v11, 2), 2, 1)[0]
v14 = v5 // 2
v15 = logsumexp(abs(v14), [1, 0], false) + 1
v16 = all(v11, 1, true)
v17 = v16 * scale
output v7, v8, v10, v13, v14, v15, v16, v17
)",
     .device = "sm_90",
     .schedule = 94},
    // The spare threads beside a single row read what its own thread overwrote.
    {.text = "input x: bf16[4] = 2\nupdate x = sum(x * x, 0, true)", .device = "sm_86"},
    {.text = "input x: f32[] = 2\nupdate x = x + 1", .device = "sm_86"},
    // Those threads see zeros instead, which must not count as a bad index.
    {.text = "input t: i64[4]\ninput i: i64[1] = 2\nupdate i = index_select(t, 0, i - 1)",
     .device = "sm_86"},
    // NVRTC 13.0 crashed on packed lanes of which every other was a constant zero.
    {.text = R"(size A = 96
input x: i16[A]
d = unflatten(x - amax(x, [0], true), 0, [2, -1])
y = stack([d, d + 1], -1)
z = flatten(d)
output y, z)",
     .device = "sm_90"},
    // It left the high byte of a register in the absolute value of its low one.
    {.text = R"(input x: f16[2, 8] = randint(-3, 5, [2, 8])
b = bitcast(x, i8)
y = cast(abs(b) + 2, f32)
z = cast(where(b < 0, 0 - b, b) + 3, f32)
output y, z)",
     .device = "sm_75"},
    // And likewise in a quotient that it had narrowed to a byte.
    {.text = R"(size B = 24
input of_B: u8[B]
input x: bool[4100] = randint(-3, 5, [4100])
v = index_select(x, 0, (arange(B) * 3) % 4100)
a = v + sum(v, 0, true) % 7
b = div(v, 4, rounding_mode="trunc")
c = select(b, 0, -2)
d = reshape(v, [2, B // 2])
output a, b, c, d)",
     .device = "sm_86",
     .schedule = 20},
    // A gather was copied to scratch space before the sum that gives its positions.
    {.text = R"(size A = 8
input x: f32[A] = randint(-3, 5, [A])
y = log_softmax(gather(x, 0, cast(x + sum(x, 0, true) % 7, i64) % A), 0)
output y)"},
    // Rows that a reduction crosses were split into two dimensions, and one was left uncovered.
    {.text = R"(input x: bf16[8, 260, 4] = randint(-3, 5, [8, 260, 4])
input y: i64[1, 260, 4] = randint(-3, 5, [1, 260, 4])
input total: f32[1, 1, 1]
d = square(x - y)
far = any(d > 3, [2], true)
update total = mean(abs(cast(d, f32)), [0, 1, 2], true)
output far)",
     .device = "sm_75"},
    // A thread with fewer steps than its neighbours left the loop with copies under way.
    {.text = R"(size B = 32
input of_B: u8[B]
size C = 5
input of_C: u8[C]
input x: f32[24, B, C, 4] = randint(-3, 5, [24, B, C, 4])
y = abs(softmax(x / 16, 2) * C) / (abs(argmax(x, [0, 1, 2, 3], true)) + 1)
output x, y)",
     .device = "sm_90",
     .processors = 16},
    // Copies of one thread's code were taken for other threads that read what it overwrites.
    {.text = R"(size A = 127
input of_A: u8[A]
size B = 33
input of_B: u8[B]
input of_C: u8[4]
input p: f32[B, 1, 2] = randint(-3, 5, [B, 1, 2])
input q: f32[1, A, 2] = randint(-3, 5, [1, A, 2])
input best: f32[B, A, 1] = randint(-3, 5, [B, A, 1])
d = amin(square(p - q), [2], true)
y = sum(abs(softmax(d / 16, 1) * A), [1], true) / A
update best = where(d < best, d, 1)
output y)",
     .device = "sm_86",
     .processors = 16,
     .layout = 437},
    // Of two updates that swap, only one got the axis that stands for a product's single row.
    {.text = R"(size A = 5
input of_A: u8[A]
size B = 16
input of_B: u8[B]
size C = 4
input of_C: u8[C]
input scale: int = 2
input rate: float = 0.3
input v0: bf16[(32 * C) // 16, 1] = randint(1, 3, [(32 * C) // 16, 1])
input v1: u8[(32 * C) // 2] = randint(0, 256, [(32 * C) // 2])
input v2: bf16[A + 1, (32 * C)] = randint(-3, 5, [A + 1, (32 * C)])
v3 = linear(reshape((cast(reshape(stack([v1 & 15, v1 >> 4], -1), [(32 * C) // 16, 16]), bf16) - 8) * v0, [(32 * C)]), slice(v2, 0, 1))
input v4: bf16[A] = randint(-3, 5, [A])
input v5: bf16[A] = randint(-3, 5, [A])
v6 = v3 * sign(v4) - v5
update v4 = v5
update v5 = v6
output v6)",
     .device = "sm_90",
     .schedule = 101768},
};

TEST(Fuzz, PastFaultsStayFixed) {
  for (const Case& subject : kRegressions) {
    const LastWords last_words(to_string(subject));
    EXPECT_EQ(find_fault(subject), "") << to_string(subject);
  }
}

TEST(Fuzz, RandomGraphsMatchTheReference) { search(0, 24, Depth::Run); }

TEST(LongFuzz, RandomGraphsMatchTheReference) {
  search(variable("POLYWELL_FUZZ_FIRST", 24), variable("POLYWELL_FUZZ_COUNT", 2000), Depth::Run);
}

TEST(Fuzz, PlainArithmeticIsExact) { search(0, 40, Depth::Run, generate_ill_conditioned); }

TEST(LongFuzz, PlainArithmeticIsExact) {
  search(variable("POLYWELL_FUZZ_FIRST", 40), variable("POLYWELL_FUZZ_COUNT", 1000), Depth::Run,
         generate_ill_conditioned);
}

TEST(Fuzz, RandomGraphsWithProductsMatchTheReference) {
  search(0, 12, Depth::Run, generate_with_products);
}

TEST(LongFuzz, RandomGraphsWithProductsMatchTheReference) {
  search(variable("POLYWELL_FUZZ_FIRST", 12), variable("POLYWELL_FUZZ_COUNT", 1000), Depth::Run,
         generate_with_products);
}

TEST(Fuzz, GradientsMatchFiniteDifferences) { search_gradients(0, 16); }

TEST(LongFuzz, GradientsMatchFiniteDifferences) {
  search_gradients(variable("POLYWELL_FUZZ_FIRST", 16), variable("POLYWELL_FUZZ_COUNT", 1000));
}

TEST(LongFuzz, RandomGraphsWithProductsLower) {
  search(variable("POLYWELL_FUZZ_FIRST", 100000), variable("POLYWELL_FUZZ_COUNT", 2000),
         Depth::Lower, generate_with_products);
}

TEST(LongFuzz, RandomGraphsLower) {
  search(variable("POLYWELL_FUZZ_FIRST", 100000), variable("POLYWELL_FUZZ_COUNT", 10000),
         Depth::Lower);
}

}  // namespace
}  // namespace polywell::test
