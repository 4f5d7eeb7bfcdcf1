polywell_tests(frontend polywell_frontend polywell_reference)
set_source_files_properties(declarations_test.cpp PROPERTIES INCLUDE_DIRECTORIES
                                                             ${PROJECT_BINARY_DIR}/frontend)
