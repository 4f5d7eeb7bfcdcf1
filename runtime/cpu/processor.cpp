#include "runtime/cpu/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <optional>

#include "support/comma_list.h"
#include "support/error.h"
#include "support/llvm_module.h"

namespace polywell::runtime {
namespace {

std::string_view architecture_of(std::string_view machine) {
  return machine.substr(0, machine.find('-'));
}

auto features_of(std::string_view machine) {
  return split_list(machine.substr(machine.rfind(' ') + 1));
}

#ifdef __x86_64__

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };

/// Where CPUID reports what LLVM calls by this name.
struct Feature {
  std::string_view name;
  uint32_t leaf, subleaf;
  Register holder;
  int bit;
};

constexpr uint32_t kExtended = 0x80000001;
// clang-format off
constexpr Feature kFeatures[] = {
    {"sse3", 1, 0, Ecx, 0}, {"ssse3", 1, 0, Ecx, 9}, {"fma", 1, 0, Ecx, 12},
    {"sse4.1", 1, 0, Ecx, 19}, {"sse4.2", 1, 0, Ecx, 20}, {"movbe", 1, 0, Ecx, 22},
    {"popcnt", 1, 0, Ecx, 23}, {"avx", 1, 0, Ecx, 28}, {"f16c", 1, 0, Ecx, 29},
    {"bmi", 7, 0, Ebx, 3}, {"avx2", 7, 0, Ebx, 5}, {"bmi2", 7, 0, Ebx, 8},
    {"avx512f", 7, 0, Ebx, 16}, {"evex512", 7, 0, Ebx, 16}, {"avx512dq", 7, 0, Ebx, 17},
    {"adx", 7, 0, Ebx, 19}, {"avx512ifma", 7, 0, Ebx, 21}, {"avx512cd", 7, 0, Ebx, 28},
    {"avx512bw", 7, 0, Ebx, 30}, {"avx512vl", 7, 0, Ebx, 31}, {"avx512vbmi", 7, 0, Ecx, 1},
    {"avx512vbmi2", 7, 0, Ecx, 6}, {"gfni", 7, 0, Ecx, 8}, {"avx512vnni", 7, 0, Ecx, 11},
    {"avx512bitalg", 7, 0, Ecx, 12}, {"avx512vpopcntdq", 7, 0, Ecx, 14},
    {"avx512fp16", 7, 0, Edx, 23}, {"avxvnni", 7, 1, Eax, 4}, {"avx512bf16", 7, 1, Eax, 5},
    {"avxifma", 7, 1, Eax, 23}, {"avxvnniint8", 7, 1, Edx, 4}, {"avxneconvert", 7, 1, Edx, 5},
    {"avxvnniint16", 7, 1, Edx, 10}, {"sahf", kExtended, 0, Ecx, 0},
    {"lzcnt", kExtended, 0, Ecx, 5}, {"sse4a", kExtended, 0, Ecx, 6},
    {"prfchw", kExtended, 0, Ecx, 8}, {"xop", kExtended, 0, Ecx, 11},
    {"fma4", kExtended, 0, Ecx, 16}, {"tbm", kExtended, 0, Ecx, 21}};
// clang-format on

/// Every x86-64 has these, or else LLVM emits them only for intrinsics that no kernel uses.
constexpr std::string_view kHarmless =
    "64bit,cmov,cx8,cx16,fxsr,mmx,sse,sse2,x87,aes,vaes,pclmul,vpclmulqdq,sha,sha512,sm3,sm4,crc32,"
    "kl,widekl,rdrnd,rdseed,rdpid,rdpru,fsgsbase,xsave,xsavec,xsaves,xsaveopt,clflushopt,clwb,"
    "clzero,cldemote,wbnoinvd,mwaitx,waitpkg,invpcid,pku,sgx,shstk,rtm,tsxldtrk,lwp,movdiri,"
    "movdir64b,enqcmd,serialize,uintr,pconfig,ptwrite,hreset,usermsr,raoint,cmpccxadd,prefetchi,"
    "avx512vp2intersect,amx-tile,amx-int8,amx-bf16,amx-fp16,amx-complex";

std::string_view own_architecture() { return "x86_64"; }

/// None for a feature that is newer than these tables.
std::optional<bool> ask_processor(std::string_view name) {
  static const auto harmless = split_list(kHarmless);
  if (std::ranges::find(harmless, name) != harmless.end()) return true;
  const Feature* feature = std::ranges::find(kFeatures, name, &Feature::name);
  if (feature == std::end(kFeatures)) return std::nullopt;
  // These two also ask whether the system saves the wide registers.
  if (name == "avx") return __builtin_cpu_supports("avx") != 0;
  if (name == "avx512f") return __builtin_cpu_supports("avx512f") != 0;
  std::array<unsigned, 4> answer{};
  __get_cpuid_count(feature->leaf, feature->subleaf, &answer[Eax], &answer[Ebx], &answer[Ecx],
                    &answer[Edx]);
  return (answer[feature->holder] >> feature->bit & 1) != 0;
}

#else

std::string_view own_architecture() { return architecture_of(llvm_module().machine); }
std::optional<bool> ask_processor(std::string_view /*name*/) { return std::nullopt; }

#endif

std::string find_objection(std::string_view machine) {
  if (architecture_of(machine) != own_architecture()) {
    return fmt::format("the plan was compiled for {}, but this machine is {}",
                       architecture_of(machine), own_architecture());
  }
  for (const std::string_view feature : features_of(machine)) {
    if (!feature.starts_with('+')) continue;
    const std::string needs =
        fmt::format("the plan was compiled for a processor with {}", feature.substr(1));
    std::optional<bool> is_present = ask_processor(feature.substr(1));
    try {
      if (!is_present)
        is_present = std::ranges::count(features_of(llvm_module().machine), feature) > 0;
    } catch (const Error& error) {
      return fmt::format("{}, which only LLVM can look for, but {}", needs, error.what());
    }
    if (!*is_present) return needs + ", which this one lacks";
  }
  return "";
}

}  // namespace

std::string objection_to_machine(std::string_view machine) {
  // A virtual machine traps each CPUID, and nearly all plans of a process are for one machine.
  thread_local std::string suitable = "none";
  if (machine == suitable) return "";
  std::string objection = find_objection(machine);
  if (objection.empty()) suitable = machine;
  return objection;
}

}  // namespace polywell::runtime
