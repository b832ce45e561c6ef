# Test programs and their kernels are built side by side in test/, so that they also run from a bundle.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(data ${CMAKE_CURRENT_BINARY_DIR})
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

option(KFUSE_ALL_TESTS "Fail rather than leave out a suite whose tools are missing" OFF)
if(KFUSE_ALL_TESTS AND NOT (KFUSE_CUDA_INCLUDE AND KFUSE_NVCC))
  message(FATAL_ERROR "Some suites need a CUDA toolkit with nvcc. Set CUDA_HOME to one.")
elseif(KFUSE_ALL_TESTS AND NOT KFUSE_LIBFUZZER)
  message(FATAL_ERROR "Some suites need clang's libFuzzer.")
endif()

# "driver" is the CUDA plugin on the stand-in driver. A device that is not there is reported as skipped.
set(devices host cuda)
set(stand_in_environment LD_LIBRARY_PATH=path_list_prepend:${data}/driver)
function(add_device_test name device)
  string(REPLACE driver cuda device_name ${device})
  list(TRANSFORM ARGN REPLACE "<device>" ${device_name} OUTPUT_VARIABLE command)
  add_test(NAME ${name}.${device} COMMAND ${command})
  set_tests_properties(${name}.${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
  if(device STREQUAL driver)
    set_tests_properties(${name}.${device} PROPERTIES ENVIRONMENT_MODIFICATION ${stand_in_environment})
  endif()
endfunction()

# Built by clang whatever the project's compiler is. For a longer run: test/fuzz-job CORPUS ../test/fusion/cases
function(add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;FLAGS;RUN")
  list(TRANSFORM fuzzer_SOURCES PREPEND ${PROJECT_SOURCE_DIR}/)
  add_custom_command(OUTPUT ${data}/fuzz-${name} DEPENDS ${fuzzer_SOURCES} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM
    COMMAND ${KFUSE_LLVM_BIN}/clang -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GNU_SOURCE
            -I. -Iinclude -Iruntime ${fuzzer_SOURCES} ${fuzzer_FLAGS} -o ${data}/fuzz-${name})
  add_custom_target(kfuse-fuzz-${name} ALL DEPENDS ${data}/fuzz-${name})
  # Never built: it gives clang-tidy a command for the fuzzer's own file.
  list(FILTER fuzzer_SOURCES INCLUDE REGEX "/fuzz_${name}.c$")
  list(FILTER fuzzer_FLAGS INCLUDE REGEX "^-[ID]")
  list(TRANSFORM fuzzer_FLAGS REPLACE "^-I([^/])" "-I${PROJECT_SOURCE_DIR}/\\1")
  add_library(kfuse-fuzz-${name}-lint OBJECT EXCLUDE_FROM_ALL ${fuzzer_SOURCES})
  target_include_directories(kfuse-fuzz-${name}-lint PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_SOURCE_DIR}/runtime)
  target_compile_options(kfuse-fuzz-${name}-lint PRIVATE ${fuzzer_FLAGS})
  file(MAKE_DIRECTORY ${data}/${name}-corpus)
  add_test(NAME fuzz-${name} COMMAND ${data}/fuzz-${name} -seed=1 ${data}/${name}-corpus ${fuzzer_RUN})
endfunction()

if(KFUSE_CUDA_INCLUDE)
  add_subdirectory(driver)
  list(APPEND devices driver)
endif()
add_subdirectory(frontend)
add_subdirectory(contraction)
add_subdirectory(fusion)
add_subdirectory(differential)
if(NOT CMAKE_C_FLAGS MATCHES -fsanitize) # it handles faults and switches stacks itself
  add_subdirectory(generated)
endif()
add_subdirectory(unit)
add_subdirectory(passes)
if(KFUSE_CUDA_INCLUDE AND KFUSE_NVCC)
  add_subdirectory(dialect)
endif()
if(KFUSE_CUDA_INCLUDE AND KFUSE_NVCC AND NOT CMAKE_C_FLAGS MATCHES -fsanitize) # nvcc would not link those
  add_subdirectory(nvcc)
endif()
