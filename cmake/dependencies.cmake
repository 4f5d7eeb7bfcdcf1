find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)

# Only CUDA's headers are needed to build: the driver and NVRTC are loaded at run time.
find_path(POLYWELL_CUDA_INCLUDE_DIR cuda.h REQUIRED
          HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
add_library(polywell_cuda_headers INTERFACE)
target_include_directories(polywell_cuda_headers SYSTEM INTERFACE ${POLYWELL_CUDA_INCLUDE_DIR})
