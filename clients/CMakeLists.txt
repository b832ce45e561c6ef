# Clients of the library that fuse the kernels of programs which nvcc built.
add_subdirectory(application)
add_subdirectory(graph)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_subdirectory(shim)
endif()
