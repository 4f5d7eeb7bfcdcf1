add_executable(cache_worker worker/main.cpp)
target_link_libraries(cache_worker PRIVATE polywell::polywell)
target_compile_options(cache_worker PRIVATE -O0)
polywell_warnings(cache_worker)
polywell_kit_target(cache_worker)

polywell_tests(compiler polywell_harness)
target_compile_definitions(compiler_tests PRIVATE POLYWELL_LLVM=$<BOOL:${POLYWELL_LLVM}>)
add_dependencies(compiler_tests cache_worker)
