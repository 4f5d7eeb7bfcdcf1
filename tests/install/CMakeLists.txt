foreach(route package fetch_content)
  add_test(NAME install.${route} CONFIGURATIONS Long
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/use_from_outside.sh ${route} ${PROJECT_BINARY_DIR})
  set_tests_properties(install.${route} PROPERTIES LABELS install TIMEOUT 7200)
endforeach()

add_test(NAME install.stands_alone
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/stands_alone.sh $<TARGET_FILE:polywell>
                 $<TARGET_FILE:polywell_sim> $<TARGET_FILE:polywell_command>)

# A program that is built without the sanitizers cannot load a library that is built with them.
if(POLYWELL_LLVM AND NOT POLYWELL_SANITIZE)
  add_test(NAME install.without_compilers
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run_without_compilers.sh ${PROJECT_BINARY_DIR})
endif()
