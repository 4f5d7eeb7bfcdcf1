polywell_tests(back_ends polywell_harness polywell_cuda_headers)
target_compile_definitions(back_ends_tests PRIVATE POLYWELL_HAS_LLVM=$<BOOL:${POLYWELL_LLVM}>)
