find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# For .npz. Static where the system has that, so that the command needs neither when it runs.
find_path(POLYWELL_MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(POLYWELL_MINIZIP NAMES libminizip.a minizip REQUIRED)
find_library(POLYWELL_ZLIB NAMES libz.a z REQUIRED)

# All but the argument parser, which lets the tests share it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(polywell_tools STATIC ${sources})
target_include_directories(polywell_tools PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(polywell_tools PUBLIC polywell::polywell polywell_fmt
                      PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${POLYWELL_MINIZIP}
                              ${POLYWELL_ZLIB})
target_include_directories(polywell_tools SYSTEM PRIVATE ${POLYWELL_MINIZIP_INCLUDE_DIR})

add_executable(polywell_command main.cpp)
set_target_properties(polywell_command PROPERTIES OUTPUT_NAME polywell)
target_link_libraries(polywell_command PRIVATE polywell_tools CLI11::CLI11)
foreach(target polywell_tools polywell_command)
  polywell_warnings(${target})
  # The work happens in the library, and optimizing CLI11 and the JSON library is slow.
  target_compile_options(${target} PRIVATE -O0)
endforeach()
