# cmake -DHEADER=FILE -DADAPTERS=FILE -DDEFINITIONS=FILE -DLISTING=FILE -P forwarding.cmake
#
# Defines each function that HEADER declares and ADAPTERS does not define. It passes its arguments,
# in order, to the op of its name. LISTING gets a row for every function, for the test that holds
# them to the op table.
cmake_minimum_required(VERSION 3.22)

# Without comments, and with one space wherever a statement is wrapped.
function(read_code file out)
  file(READ ${file} code)
  string(REGEX REPLACE "//[^\n]*" "" code "${code}")
  string(REGEX REPLACE "\n +" " " code "${code}")
  string(REPLACE "( " "(" code "${code}")
  set(${out} "${code}" PARENT_SCOPE)
endfunction()

read_code(${HEADER} header)
read_code(${ADAPTERS} adapters)

set(declaration_pattern "\n(Tensor[A-Za-z]*|std::vector<Tensor>) ([a-z_0-9]+)\\(([^;]*)\\)")
string(REGEX MATCHALL "${declaration_pattern}" declarations "${header}")

set(definitions "")
set(listing "")
foreach(declaration IN LISTS declarations)
  string(REGEX MATCH "${declaration_pattern}" _ "${declaration}")
  set(result ${CMAKE_MATCH_1})
  set(name ${CMAKE_MATCH_2})
  string(REGEX REPLACE " = ({[^}]*}|[^,]*)" "" parameters "${CMAKE_MATCH_3}")
  set(signature "${result} ${name}(${parameters})")

  string(REGEX REPLACE "(, )?Location [a-z_]+" "" passed "${parameters}")
  string(REGEX REPLACE "[^,]* ([a-z_0-9]+)" "\\1" arguments "${passed}")
  string(REPLACE "," ", " arguments "${arguments}")
  string(REGEX REPLACE "[a-z_0-9]+" "\"\\0\"" quoted_arguments "${arguments}")

  string(FIND "${adapters}" "${signature} {" adapter_position)
  if(adapter_position GREATER_EQUAL 0)
    string(APPEND listing "{\"${name}\", {${quoted_arguments}}, Passing::Adapted},\n")
    continue()
  endif()
  string(APPEND listing "{\"${name}\", {${quoted_arguments}}, Passing::InOrder},\n")

  if(parameters MATCHES "Location ([a-z_]+)")
    set(location ${CMAKE_MATCH_1})
  elseif(parameters MATCHES "const Operand& ([a-z_0-9]+)")
    set(location ${CMAKE_MATCH_1}.location)
  else()
    message(FATAL_ERROR "${name} needs an Operand or a Location, to tell where it is called")
  endif()
  string(APPEND definitions "${signature} {
  return call_for<${result}>(\"${name}\", ${location}, {${arguments}});
}

")
endforeach()

file(WRITE ${LISTING} "${listing}")
file(WRITE ${DEFINITIONS} "#include \"frontend/forwarding.h\"

namespace polywell {

using frontend::call_for;

${definitions}}
")
