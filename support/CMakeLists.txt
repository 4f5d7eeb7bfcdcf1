polywell_layer(support LIBRARIES fmt::fmt spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(settings.cpp PROPERTIES
                            COMPILE_DEFINITIONS POLYWELL_VERSION="${PROJECT_VERSION}")
