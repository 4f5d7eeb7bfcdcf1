polywell_tests(graphs polywell_harness)

if(POLYWELL_LLVM)
  add_test(NAME graphs.cpu COMMAND graphs_tests "--gtest_filter=-*/Long*")
  set_tests_properties(graphs.cpu PROPERTIES ENVIRONMENT POLYWELL_TEST_DEVICE=cpu
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
