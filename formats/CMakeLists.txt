find_package(nlohmann_json REQUIRED)
polywell_layer(formats USES support frontend reference runtime)
target_link_libraries(polywell_formats PRIVATE nlohmann_json::nlohmann_json)
# Only headers are parsed, and optimizing the JSON library is slow.
set_source_files_properties(safetensors.cpp PROPERTIES COMPILE_OPTIONS -O0)
