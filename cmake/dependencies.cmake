find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)

# Each binary carries its own fmt. Distributions ship no static library of it, and its header-only
# form would be compiled again in every file, so it is compiled here, once.
add_library(polywell_fmt STATIC cmake/fmt/definitions.cpp)
target_include_directories(polywell_fmt SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(polywell_fmt PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_COMPILE_DEFINITIONS>)

# Keeps a shared library's fmt and spdlog apart from any others in the process.
function(polywell_hide_fmt target)
  target_link_options(${target} PRIVATE
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/fmt/hidden.map)
endfunction()

# Only CUDA's headers are needed to build: the driver and NVRTC are loaded at run time.
find_path(POLYWELL_CUDA_INCLUDE_DIR cuda.h REQUIRED
          HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
                ${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13
          PATH_SUFFIXES include nvidia/cu13/include)
cmake_path(GET POLYWELL_CUDA_INCLUDE_DIR PARENT_PATH POLYWELL_CUDA_ROOT)
add_library(polywell_cuda_headers INTERFACE)
target_include_directories(polywell_cuda_headers SYSTEM INTERFACE ${POLYWELL_CUDA_INCLUDE_DIR})
