polywell_layer(codegen_llvm USES ir support)

# module/ is a library of its own.
file(GLOB module_sources module/*.cpp)
set_source_files_properties(${module_sources} PROPERTIES HEADER_FILE_ONLY ON)
if(POLYWELL_LLVM)
  add_subdirectory(module)
endif()
