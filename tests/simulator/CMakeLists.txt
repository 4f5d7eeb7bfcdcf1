polywell_tests(simulator polywell_sim polywell_codegen_cuda polywell_cuda_headers)
# Some of their kernels include the toolkit's headers.
file(CREATE_LINK ${POLYWELL_CUDA_INCLUDE_DIR} ${PROJECT_BINARY_DIR}/tests/cuda_include SYMBOLIC)
