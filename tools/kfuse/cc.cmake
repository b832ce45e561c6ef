# Builds the prelude of `kfuse cc` into the tool, and tells it where clang was.
set(prelude ${CMAKE_CURRENT_LIST_DIR}/cc_prelude.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${prelude})
file(READ ${prelude} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT cc/cc_prelude.inc CONTENT "${bytes}\n")

target_include_directories(kfuse-commands PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cc)
target_link_libraries(kfuse-commands PRIVATE kfuse-jit)
target_compile_definitions(kfuse-commands PRIVATE KFUSE_BUILD_CLANG="${KFUSE_LLVM_BIN}/clang")
