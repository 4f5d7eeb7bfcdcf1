polywell_tests(ops polywell_harness)

if(POLYWELL_LLVM)
  add_test(NAME ops.cpu COMMAND ops_tests "--gtest_filter=-Long*")
  set_tests_properties(ops.cpu PROPERTIES ENVIRONMENT POLYWELL_TEST_DEVICE=cpu
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
