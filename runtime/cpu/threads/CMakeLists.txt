add_library(polywell_threads MODULE threads.cpp)
target_include_directories(polywell_threads PRIVATE ${PROJECT_SOURCE_DIR}
                           ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(polywell_threads PRIVATE OpenMP::OpenMP_CXX)
polywell_warnings(polywell_threads)

# Clang's UBSan looks for a signature in front of each function called, which kernels lack.
target_compile_options(polywell_threads PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
