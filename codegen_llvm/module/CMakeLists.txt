# Debian and Ubuntu keep each version in a folder of its own.
file(GLOB llvm_roots /usr/lib/llvm-1[89] /usr/lib/llvm-[2-9][0-9])
list(SORT llvm_roots)
find_package(LLVM CONFIG HINTS ${llvm_roots})
if(NOT LLVM_FOUND OR LLVM_VERSION_MAJOR LESS 18)
  message(FATAL_ERROR "The CPU back end needs LLVM 18 or later. Install llvm-19-dev, or set "
                      "LLVM_DIR, or leave the back end out with -DPOLYWELL_LLVM=OFF.")
endif()

add_library(polywell_llvm MODULE exports.cpp jit.cpp)
target_include_directories(polywell_llvm PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(polywell_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
polywell_warnings(polywell_llvm)

# Linked statically, LLVM loads faster and stays apart from another in the process, as Triton's.
if(TARGET LLVMOrcJIT)
  llvm_map_components_to_libnames(llvm_libraries irreader orcjit passes nativecodegen)
else()
  set(llvm_libraries LLVM)
endif()
target_link_libraries(polywell_llvm PRIVATE ${llvm_libraries} ${CMAKE_DL_LIBS})
target_link_options(polywell_llvm PRIVATE LINKER:--gc-sections,--as-needed,--strip-all
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
