set(POLYWELL_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(POLYWELL_SANITIZE)
  # Optimizing instrumented code takes several times longer than the tests gain from it.
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  add_compile_options(-fsanitize=${POLYWELL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${POLYWELL_SANITIZE})
endif()
