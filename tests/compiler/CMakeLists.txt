add_executable(cache_worker worker/main.cpp)
target_link_libraries(cache_worker PRIVATE polywell::polywell)
target_compile_options(cache_worker PRIVATE -O0)
set_target_properties(cache_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
polywell_warnings(cache_worker)

polywell_tests(compiler polywell_harness)
target_compile_definitions(compiler_tests PRIVATE POLYWELL_CACHE_WORKER="$<TARGET_FILE:cache_worker>")
add_dependencies(compiler_tests cache_worker)
