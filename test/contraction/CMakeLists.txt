foreach(device host cuda)
  add_device_test(contraction ${device} Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_contraction.py
                  --kfuse $<TARGET_FILE:kfuse-tool> --kfuse-opt $<TARGET_FILE:kfuse-opt>
                  --nvcc "${KFUSE_NVCC}" --device <device>)
endforeach()
