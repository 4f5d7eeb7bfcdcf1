find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# nanobind has the stable ABI from Python 3.12 on, and builds for one version before that.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE
                    arrays.cpp call.cpp interpreter.cpp regions.cpp running.cpp synchronizing.cpp
                    tracing.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(_core PRIVATE polywell::polywell polywell_fmt)
polywell_hide_fmt(_core)
polywell_warnings(_core)
# A RUNPATH would hide the interpreter's RPATH, by which conda's libstdc++ is found. The system's
# would then load in its place, and be too old for the environment's other packages.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                      INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})

nanobind_add_stub(core_stub MODULE _core OUTPUT _core.pyi
                  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core)
set(op_files ops.pyi _op_methods.pyi _op_docstrings.json)
list(TRANSFORM op_files PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(OUTPUT ${op_files}
                   DEPENDS _core write_op_stubs.py op_sentences.py
                           ${PROJECT_SOURCE_DIR}/include/polywell/ops.h
                   COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
                           ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/write_op_stubs.py
                           ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(op_stubs ALL DEPENDS ${op_files})

install(TARGETS _core DESTINATION .)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi ${op_files} DESTINATION .)
