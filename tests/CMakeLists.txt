find_package(GTest REQUIRED)

# polywell_tests(FOLDER library...) builds FOLDER/*.cpp as one test program.
function(polywell_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the library, and optimizing them would double the build.
  target_compile_options(${folder}_tests PRIVATE -O0)
  polywell_warnings(${folder}_tests)
  # Only through the harness can a test reach a GPU.
  if(polywell_harness IN_LIST ARGN)
    polywell_kit_target(${folder}_tests)
  endif()

  add_test(NAME ${folder} COMMAND ${folder}_tests "--gtest_filter=-Long*:*/Long*")
  set(shared_properties WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                        ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache)
  set_tests_properties(${folder} PROPERTIES ${shared_properties})

  # Suites named Long* run only under `ctest -C Long`.
  foreach(source IN LISTS sources)
    file(STRINGS ${source} long_suites REGEX "^TEST(_F|_P)?\\(Long")
    if(long_suites)
      add_test(NAME ${folder}.long COMMAND ${folder}_tests "--gtest_filter=Long*:*/Long*"
               CONFIGURATIONS Long)
      set_tests_properties(${folder}.long PROPERTIES LABELS long TIMEOUT 7200 ${shared_properties})
      break()
    endif()
  endforeach()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
