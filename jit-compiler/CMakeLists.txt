file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(kfuse-jit SHARED ${sources})
target_include_directories(kfuse-jit PUBLIC .)
target_link_libraries(kfuse-jit PRIVATE kfuse-support kfuse-llvm isl xxhash m Threads::Threads)
target_link_options(kfuse-jit PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                      LINKER:--no-undefined LINKER:--build-id=sha1)
# Structures are often filled in by position, with the rest left zero.
target_compile_options(kfuse-jit PRIVATE -Wno-missing-field-initializers)
