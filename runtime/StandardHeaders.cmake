# NVRTC has no standard library, though kernels written for nvcc include it freely. These headers stand in for it,
# with the toolkit's libcu++ and with what NVRTC has built in, such as assert and printf. They are files, since
# headers given to NVRTC in memory would hide a user's own of the same name.

function(standard_header name)
  cmake_parse_arguments(PARSE_ARGV 1 header "" "TOOLKIT;TEXT" "")
  set(text "#pragma once\n")
  if(header_TOOLKIT)
    string(APPEND text "#include <cuda/std/${header_TOOLKIT}>\nnamespace std { using namespace cuda::std; }\n")
  endif()
  set(folder $<TARGET_FILE_DIR:kfuse>/kfuse-nvrtc)
  file(GENERATE OUTPUT ${folder}/${name} CONTENT "/* ${name} for NVRTC */\n${text}${header_TEXT}\n")
  if(name MATCHES "^c(.*)")
    file(GENERATE OUTPUT ${folder}/${CMAKE_MATCH_1}.h CONTENT "#include \"${name}\"\n")
  endif()
endfunction()

foreach(name cstddef cstdint cstring limits type_traits)
  standard_header(${name} TOOLKIT ${name})
endforeach()
standard_header(cassert)
standard_header(cstdlib TEXT [[
namespace std { using ::abs; using ::labs; using ::llabs; using ::malloc; using ::free; using ::size_t; }]])
standard_header(climits TEXT "#include <cuda/std/climits>")
standard_header(cstdio TEXT "namespace std { using ::printf; }")
standard_header(cfloat TEXT [[
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define FLT_EPSILON 0x1p-23f
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_EPSILON 0x1p-52
#define FLT_RADIX 2
#define FLT_MANT_DIG 24
#define FLT_DIG 6
#define FLT_DECIMAL_DIG 9
#define FLT_MIN_EXP (-125)
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MAX_10_EXP 38
#define FLT_TRUE_MIN 0x1p-149f
#define DBL_MANT_DIG 53
#define DBL_DIG 15
#define DBL_DECIMAL_DIG 17
#define DBL_MIN_EXP (-1021)
#define DBL_MAX_EXP 1024
#define DBL_MIN_10_EXP (-307)
#define DBL_MAX_10_EXP 308
#define DBL_TRUE_MIN 0x1p-1074]])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/nvrtc_cmath.cuh)
file(READ ${CMAKE_CURRENT_LIST_DIR}/nvrtc_cmath.cuh math)
standard_header(cmath TEXT "${math}")
