# For a longer run: test/fuzz-ptx CORPUS ../test/frontend/seeds
if(KFUSE_LIBFUZZER)
  file(GLOB_RECURSE fuzzed CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
       ${PROJECT_SOURCE_DIR}/jit-compiler/frontend/*.c ${PROJECT_SOURCE_DIR}/jit-compiler/target/*.c)
  llvm_query(llvm_flags --cflags --ldflags --libs)
  separate_arguments(llvm_flags UNIX_COMMAND "${llvm_flags}")
  add_fuzzer(ptx SOURCES ${fuzzed} jit-compiler/context.c jit-compiler/packing.c jit-compiler/scope.c support/status.c test/frontend/fuzz_ptx.c
             FLAGS -Ijit-compiler ${llvm_flags} -lisl -lxxhash RUN -runs=1500 ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
endif()

set(instructions Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_instructions.py
                 --kfuse $<TARGET_FILE:kfuse-tool> --device <device>)
add_device_test(instructions host ${instructions} --sources ${PROJECT_SOURCE_DIR}/jit-compiler --opt $<TARGET_FILE:kfuse-opt>)
add_device_test(instructions cuda ${instructions})

if(NOT KFUSE_CUDA_INCLUDE OR NOT KFUSE_NVCC)
  message(STATUS "Without a CUDA toolkit, the tests that compare with nvcc's build are left out.")
  return()
endif()

function(add_ptx source form)
  set(output ${data}/${source}.${form})
  add_custom_command(OUTPUT ${output} DEPENDS ${source}.cu VERBATIM COMMAND ${KFUSE_NVCC} -ptx -arch=sm_80 ${ARGN}
                     ${CMAKE_CURRENT_SOURCE_DIR}/${source}.cu -o ${output})
  add_custom_target(kfuse-${source}.${form} ALL DEPENDS ${output})
endfunction()

foreach(source meanings library)
  kfuse_add_kernels(kfuse-${source}.bc ${source}.cu ${data}/${source}.bc --arch sm_80)
  add_ptx(${source} ptx)
  add_ptx(${source} debug.ptx -G)
endforeach()
add_ptx(meanings as-written.ptx -DAS_WRITTEN)

foreach(device host cuda)
  add_device_test(meanings ${device} Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_meanings.py
                  --kfuse $<TARGET_FILE:kfuse-tool> --data ${data} --device <device>)
endforeach()
