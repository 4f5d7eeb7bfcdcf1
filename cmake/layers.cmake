function(polywell_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra
                         -Wno-missing-field-initializers -ffp-contract=off
                         # Clang reports what libstdc++ 12's own stable_sort calls.
                         $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>
                         $<$<BOOL:${POLYWELL_WERROR}>:-Werror>)
endfunction()

# polywell_layer(NAME [USES layer...] [LIBRARIES target...])
#
# Builds the current folder as the library polywell_NAME. Including a header of a layer that is
# not among USES is an error, which keeps the arrows of docs/architecture.md true.
function(polywell_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} includes REGEX "^#include \"[a-z_]+/")
    list(TRANSFORM includes REPLACE "^#include \"([a-z_]+)/.*" "\\1")
    list(REMOVE_ITEM includes polywell ${name} ${arg_USES})
    if(includes)
      message(SEND_ERROR "${source} includes from ${includes}, which ${name} may not use")
    endif()
  endforeach()

  add_library(polywell_${name} STATIC ${sources})
  set_target_properties(polywell_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(polywell_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                             ${PROJECT_SOURCE_DIR}/include)
  list(TRANSFORM arg_USES PREPEND polywell_)
  target_link_libraries(polywell_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
  polywell_warnings(polywell_${name})
endfunction()
