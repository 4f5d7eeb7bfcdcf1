polywell_layer(support LIBRARIES polywell_fmt Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(polywell_support PRIVATE polywell_cuda_headers)
set_source_files_properties(settings.cpp PROPERTIES
                            COMPILE_DEFINITIONS POLYWELL_VERSION="${PROJECT_VERSION}")
set_source_files_properties(cuda_libraries.cpp PROPERTIES
                            COMPILE_DEFINITIONS POLYWELL_CUDA_ROOT="${POLYWELL_CUDA_ROOT}")

# One file uses spdlog, in its header-only form.
target_include_directories(polywell_support SYSTEM PRIVATE
                           $<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(log.cpp PROPERTIES COMPILE_DEFINITIONS SPDLOG_FMT_EXTERNAL)
