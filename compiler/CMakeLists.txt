polywell_layer(compiler USES support timing ir frontend passes scheduler codegen_cuda codegen_llvm
               runtime)

# The library that users link. It holds every layer whole, so that the tools and the tests reach
# the same single copy of each layer's state.
set(layers support timing ir frontend reference passes scheduler codegen_cuda codegen_llvm runtime
           formats c_api compiler)
list(TRANSFORM layers PREPEND polywell_)
add_library(polywell SHARED)
add_library(polywell::polywell ALIAS polywell)
foreach(layer IN LISTS layers)
  target_sources(polywell PRIVATE $<TARGET_OBJECTS:${layer}>)
endforeach()
target_link_libraries(polywell PRIVATE ${layers})
target_include_directories(polywell PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
target_compile_features(polywell PUBLIC cxx_std_20)
# The build ID is part of every cache key.
target_link_options(polywell PRIVATE LINKER:--build-id,-Bsymbolic-functions)
polywell_hide_fmt(polywell)
set_target_properties(polywell PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
