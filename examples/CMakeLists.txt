# Each example checks its own result, and so is also a test.
file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE polywell::polywell)
  target_compile_options(${name} PRIVATE -O0)
  polywell_warnings(${name})
  if(NOT name STREQUAL llama)
    add_test(NAME example.${name} COMMAND ${name})
    set_tests_properties(example.${name} PROPERTIES ENVIRONMENT POLYWELL_CACHE=off)
  endif()
endforeach()

# It needs a checkpoint, so a Python test makes one and compares with `transformers`.
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
target_link_libraries(llama PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

set_target_properties(run_bundle PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(run_bundle PRIVATE -pedantic)
if(POLYWELL_SANITIZE)
  # The library needs the C++ part of the sanitizers' runtime.
  set_target_properties(run_bundle PROPERTIES LINKER_LANGUAGE CXX)
endif()

# In its test, the simulator stands in for the driver.
target_link_libraries(own_memory_and_stream PRIVATE polywell_cuda_headers ${CMAKE_DL_LIBS})
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpolywell_sim.so
     ${CMAKE_CURRENT_BINARY_DIR}/libcuda.so.1 SYMBOLIC)
set_property(TEST example.own_memory_and_stream PROPERTY ENVIRONMENT_MODIFICATION
             LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR})
