# Tests the package from the build folder, laid out with links as the wheel lays it out.
set(package ${CMAKE_CURRENT_BINARY_DIR}/kfuse)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS kfuse/*.py)
foreach(target ${sources} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET target FILENAME name)
  file(CREATE_LINK ${target} ${package}/${name} SYMBOLIC)
endforeach()

# Kernels come from source, through the toolkit's NVRTC.
if(KFUSE_CUDA_INCLUDE)
  find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
  # The first python3 on the path may not be the one that the system installs NumPy for.
  function(has_numpy result python)
    execute_process(COMMAND ${python} -c "import numpy, sys; assert sys.version_info >= (3, 10)"
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
    if(failed)
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endfunction()
  find_program(KFUSE_PYTHON_WITH_NUMPY python3 VALIDATOR has_numpy)
  set(python ${KFUSE_PYTHON_WITH_NUMPY})
  if(NOT python)
    message(WARNING "No python3 has NumPy, so the tests of the Python package will fail.")
    set(python Python3::Interpreter)
  endif()
  set(tests ${CMAKE_CURRENT_SOURCE_DIR}/tests)
  foreach(device host driver cuda)
    add_test(NAME python.${device} COMMAND ${python} -B ${tests}/test_${device}.py)
    set_tests_properties(python.${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600
                         ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
  endforeach()
  set_tests_properties(python.driver PROPERTIES
                       ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/test/driver)
  add_test(NAME python.wheel COMMAND Python3::Interpreter -B ${tests}/test_wheel.py ${KFUSE_NVCC})
  set_tests_properties(python.wheel PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endif()
