polywell_tests(frontend polywell_frontend polywell_reference)
target_compile_definitions(frontend_tests PRIVATE POLYWELL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
