add_library(polywell_harness STATIC harness.cpp nest_runner.cpp)
target_link_libraries(polywell_harness PUBLIC polywell_tools GTest::gtest)
target_compile_options(polywell_harness PRIVATE -O0)
polywell_warnings(polywell_harness)
