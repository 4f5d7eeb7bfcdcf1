if(POLYWELL_LLVM)
  polywell_tests(codegen_llvm polywell_harness)
  add_dependencies(codegen_llvm_tests polywell_llvm)
endif()
