polywell_tests(lowering polywell_harness)
target_compile_definitions(lowering_tests PRIVATE POLYWELL_LLVM=$<BOOL:${POLYWELL_LLVM}>)
