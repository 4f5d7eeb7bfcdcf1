find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)

# Only CUDA's headers are needed to build: the driver and NVRTC are loaded at run time.
find_path(POLYWELL_CUDA_INCLUDE_DIR cuda.h REQUIRED
          HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
                ${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13
          PATH_SUFFIXES include nvidia/cu13/include)
cmake_path(GET POLYWELL_CUDA_INCLUDE_DIR PARENT_PATH POLYWELL_CUDA_ROOT)
add_library(polywell_cuda_headers INTERFACE)
target_include_directories(polywell_cuda_headers SYSTEM INTERFACE ${POLYWELL_CUDA_INCLUDE_DIR})
