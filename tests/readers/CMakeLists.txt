# libFuzzer on every reader of files, in the build of `make test-asan`. Other builds only compile it.
add_library(reader_fuzzing OBJECT fuzz_readers.cpp)
target_link_libraries(reader_fuzzing PUBLIC polywell_tools)
target_compile_options(reader_fuzzing PRIVATE -O0)
polywell_warnings(reader_fuzzing)
if(NOT POLYWELL_SANITIZE MATCHES address OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()

foreach(reader polywell_frontend polywell_runtime polywell_formats polywell_tools)
  target_compile_options(${reader} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()
add_executable(fuzz_readers)
target_link_libraries(fuzz_readers PRIVATE reader_fuzzing)
target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)

foreach(format pw plan npy npz safetensors index)
  # What it finds stays in this folder, so each search goes on from the last.
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${format})
  file(MAKE_DIRECTORY ${corpus})
  add_test(NAME readers.${format} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND fuzz_readers --${format} ${corpus} -artifact_prefix=${corpus}-
                   -max_total_time=60 -timeout=20 -verbosity=0)
endforeach()
