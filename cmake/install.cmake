# A relocatable package: the library, its headers and modules, the command, and the files by
# which CMake and pkg-config find it.

include(CMakePackageConfigHelpers)

install(TARGETS polywell EXPORT polywell)
install(TARGETS polywell_command)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(polywell_command PROPERTIES INSTALL_RPATH $ORIGIN/${lib_from_bin})

# The library loads these from its own folder, on first use. What they need may lie there too.
set_target_properties(polywell PROPERTIES INSTALL_RPATH $ORIGIN)
foreach(module polywell_sim polywell_llvm polywell_threads)
  if(TARGET ${module})
    add_dependencies(polywell ${module})
    set_target_properties(${module} PROPERTIES INSTALL_RPATH $ORIGIN)
    install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/polywell)
install(DIRECTORY include/polywell TYPE INCLUDE)
install(EXPORT polywell NAMESPACE polywell:: FILE polywell-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(polywell-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/polywell-config-version.cmake DESTINATION ${package_dir})
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/polywell.pc.in polywell.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/polywell.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES LICENSE TYPE DOC)

if(SKBUILD)
  # A wheel holds no links, so each version suffix would be another copy.
  set_property(TARGET polywell PROPERTY VERSION)
  set_property(TARGET polywell PROPERTY SOVERSION)
elseif(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  include(CPack)
endif()
