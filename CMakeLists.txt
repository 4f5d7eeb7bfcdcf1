cmake_minimum_required(VERSION 3.22)
project(polywell VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A fusing JIT compiler for tensor graphs")

option(POLYWELL_TESTS "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
option(POLYWELL_PYTHON "Build the Python extension; pip sets this" OFF)
option(POLYWELL_WERROR "Treat warnings as errors" OFF)
option(POLYWELL_LLVM "Build the CPU back end, which needs LLVM 18 or later" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/kit.cmake)
include(cmake/layers.cmake)
include(cmake/sanitizers.cmake)

add_subdirectory(support)
add_subdirectory(timing)
add_subdirectory(ir)

add_subdirectory(frontend)
add_subdirectory(reference)

add_subdirectory(passes)
add_subdirectory(scheduler)

add_subdirectory(codegen_cuda)
add_subdirectory(codegen_llvm)

add_subdirectory(runtime)
add_subdirectory(formats)
add_subdirectory(c_api)
add_subdirectory(compiler)

add_subdirectory(simulator)

add_subdirectory(tools)
if(POLYWELL_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)

if(POLYWELL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
endif()
