# A project of someone else's that uses Polywell.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(POLYWELL_URL)
  include(FetchContent)
  FetchContent_Declare(polywell GIT_REPOSITORY ${POLYWELL_URL} GIT_TAG ${POLYWELL_COMMIT})
  FetchContent_MakeAvailable(polywell)
else()
  find_package(polywell 0.1 REQUIRED)
endif()

add_executable(first_fusion first_fusion.cpp)
target_link_libraries(first_fusion PRIVATE polywell::polywell)
