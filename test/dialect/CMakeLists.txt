file(REAL_PATH ${KFUSE_NVCC} nvcc)
cmake_path(GET nvcc PARENT_PATH nvcc_folder)
add_test(NAME dialect COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_dialect.py
                              $<TARGET_FILE:kfuse-tool> ${nvcc_folder}/..)
