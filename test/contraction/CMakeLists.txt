foreach(device host cuda)
  add_device_test(contraction ${device} Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_contraction.py
                  --kfuse $<TARGET_FILE:kfuse-tool> --kfuse-opt $<TARGET_FILE:kfuse-opt>
                  --nvcc "${KFUSE_NVCC}" --device <device>)
endforeach()

# The shim must find ptxas's options in a program's fat binary.
function(add_options_test name option residue)
  set(program ${data}/kfuse-contraction-${name})
  add_custom_command(OUTPUT ${program} DEPENDS options.cu VERBATIM COMMAND ${KFUSE_NVCC} -arch=sm_75 -cudart shared
                     ${option} ${CMAKE_CURRENT_SOURCE_DIR}/options.cu -o ${program})
  add_custom_target(kfuse-build-contraction-${name} ALL DEPENDS ${program})
  add_device_test(contraction-${name} driver ${CMAKE_COMMAND} -E env KFUSE_LOG=1 KFUSE_POLICY=always KFUSE_CACHE_LIMIT=0
                  $<TARGET_FILE:kfuse-tool> exec ${program})
  set_tests_properties(contraction-${name}.driver PROPERTIES PASS_REGULAR_EXPRESSION "residue ${residue}\n")
endfunction()

if(TARGET kfuse-shim AND KFUSE_NVCC AND NOT CMAKE_C_FLAGS MATCHES -fsanitize)
  add_options_test(on -Xptxas=-O2 1)
  add_options_test(off -fmad=false 0)
endif()
