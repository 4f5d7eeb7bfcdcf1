# cmake -DOUTPUT=FILE -DDEVICE_FILES=LIST -DSOURCES=LIST -P embed.cmake
#
# Writes the definitions that embedded.h declares.
set(text "")
foreach(file IN LISTS DEVICE_FILES)
  file(READ ${file} content)
  string(APPEND text "${content}\n")
endforeach()

set(digests "")
foreach(file IN LISTS DEVICE_FILES SOURCES)
  file(SHA1 ${file} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA1 digest ${digests})

file(WRITE ${OUTPUT} "#include \"codegen_cuda/embedded.h\"

namespace polywell::codegen_cuda {
const char kDeviceCode[] = R\"cuh(${text})cuh\";
const char kSourceDigest[] = \"${digest}\";
}
")
