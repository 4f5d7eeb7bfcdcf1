find_package(nlohmann_json REQUIRED)

polywell_tests(tools polywell_harness nlohmann_json::nlohmann_json)
add_dependencies(tools_tests polywell_command)
target_compile_definitions(tools_tests PRIVATE POLYWELL_LLVM=$<BOOL:${POLYWELL_LLVM}>)
