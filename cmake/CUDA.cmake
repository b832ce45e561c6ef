# KFUSE_CUDA_INCLUDE: the folder of the toolkit's cuda.h, or false. kfuse links nothing from the toolkit.
option(KFUSE_CUDA "Build the CUDA plugin if a toolkit is found" ON)
if(KFUSE_CUDA)
  find_program(KFUSE_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
               PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
  file(REAL_PATH "${KFUSE_NVCC}" nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  find_path(KFUSE_CUDA_INCLUDE cuda.h HINTS ${nvcc_folder}/.. PATH_SUFFIXES include)
else()
  set(KFUSE_CUDA_INCLUDE FALSE)
endif()
if(NOT KFUSE_CUDA_INCLUDE)
  message(STATUS "Building without the CUDA plugin. To build it, set CUDA_HOME to a toolkit of CUDA 12.4 or later.")
endif()
