polywell_layer(runtime USES support timing LIBRARIES polywell_cuda_headers)

# At -O2, GCC vectorizes no loop of unknown length.
set_source_files_properties(blas/conversions.cpp PROPERTIES COMPILE_OPTIONS -O3)

# cpu/threads is a library of its own. Without a compiler for the CPU, it still runs saved plans.
set_source_files_properties(cpu/threads/threads.cpp PROPERTIES HEADER_FILE_ONLY ON)
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  add_subdirectory(cpu/threads)
elseif(POLYWELL_LLVM)
  message(FATAL_ERROR "The CPU back end needs OpenMP; or leave it out with -DPOLYWELL_LLVM=OFF.")
endif()
