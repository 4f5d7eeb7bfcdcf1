polywell_layer(frontend USES support ir)

set(header ${PROJECT_SOURCE_DIR}/include/polywell/ops.h)
set(adapters ${CMAKE_CURRENT_SOURCE_DIR}/adapters.cpp)
set(definitions ${CMAKE_CURRENT_BINARY_DIR}/forwarded_ops.cpp)
set(listing ${CMAKE_CURRENT_BINARY_DIR}/declared_ops.inc)
add_custom_command(
  OUTPUT ${definitions} ${listing}
  COMMAND ${CMAKE_COMMAND} -DHEADER=${header} -DADAPTERS=${adapters} -DDEFINITIONS=${definitions}
          -DLISTING=${listing} -P ${CMAKE_CURRENT_SOURCE_DIR}/forwarding.cmake
  DEPENDS forwarding.cmake ${header} ${adapters}
  COMMENT "Defining the functions of ops.h"
  VERBATIM)
target_sources(polywell_frontend PRIVATE ${definitions})
