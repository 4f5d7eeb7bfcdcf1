polywell_tests(simulator polywell_sim polywell_codegen_cuda polywell_cuda_headers)
target_compile_definitions(simulator_tests PRIVATE
                           POLYWELL_CUDA_INCLUDE_DIR="${POLYWELL_CUDA_INCLUDE_DIR}")
