# Adds a target to what `make kit` builds, and to the component that it installs beside the package.
function(polywell_kit_target target)
  if(NOT TARGET polywell_kit)
    add_custom_target(polywell_kit)
  endif()
  add_dependencies(polywell_kit ${target})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
  install(TARGETS ${target}
          RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT kit EXCLUDE_FROM_ALL
          LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT kit EXCLUDE_FROM_ALL)
endfunction()
