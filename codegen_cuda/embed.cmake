# cmake -DOUTPUT=FILE -DDEVICE_FILES=LIST -P embed.cmake
#
# Writes the definitions that embedded.h declares.
set(text "")
foreach(file IN LISTS DEVICE_FILES)
  file(READ ${file} content)
  string(APPEND text "${content}\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"codegen_cuda/embedded.h\"

namespace polywell::codegen_cuda {
const char kDeviceCode[] = R\"cuh(${text})cuh\";
}
")
