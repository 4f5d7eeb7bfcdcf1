file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(polywell_sim SHARED ${sources})
set_target_properties(polywell_sim PROPERTIES CXX_VISIBILITY_PRESET hidden
                                              VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(polywell_sim PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(polywell_sim PRIVATE polywell_cuda_headers polywell_fmt Threads::Threads)
target_link_options(polywell_sim PRIVATE
                    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
polywell_warnings(polywell_sim)

# Registers are untyped and integers wrap, as on the GPU. The rest lets 32-lane loops vectorize.
target_compile_options(polywell_sim PRIVATE -fno-strict-aliasing -fwrapv -fno-math-errno
                       -fno-trapping-math -ftree-vectorize)

# GCC warns that ThreadSanitizer does not model the fences which stand in for a kernel's own.
target_compile_options(polywell_sim PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
# Clang warns of each loop that it could not vectorize, and of the `&` on bools that lets it.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_compile_options(polywell_sim PRIVATE -Wno-pass-failed -Wno-bitwise-instead-of-logical
                         -Wno-bitwise-conditional-parentheses)
endif()

include(CheckCXXSourceRuns)
if(NOT CMAKE_CROSSCOMPILING)
  check_cxx_source_runs([[
    int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }]]
    POLYWELL_HOST_HAS_AVX2)
endif()
option(POLYWELL_SIM_AVX2 "Build the simulator for CPUs with AVX2 and FMA" ${POLYWELL_HOST_HAS_AVX2})
if(POLYWELL_SIM_AVX2)
  # The driver keeps to the baseline, so that cuInit can refuse an older CPU in words.
  list(FILTER sources INCLUDE REGEX "/simulator/(isa|machine)/[a-z_]+\\.cpp$")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mpopcnt")
  target_compile_definitions(polywell_sim PRIVATE POLYWELL_SIM_AVX2)
endif()
