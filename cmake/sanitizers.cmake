set(POLYWELL_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(POLYWELL_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${POLYWELL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${POLYWELL_SANITIZE})
endif()
