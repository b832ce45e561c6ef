# All but main.c is a library, which tests use to run jobs.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(kfuse-commands STATIC ${sources})
target_include_directories(kfuse-commands PUBLIC .)
target_link_libraries(kfuse-commands PUBLIC kfuse kfuse-support jansson xxhash stdc++ m)
include(cc.cmake)

add_executable(kfuse-tool main.c)
add_executable(kfuse::tool ALIAS kfuse-tool)
set_target_properties(kfuse-tool PROPERTIES OUTPUT_NAME kfuse EXPORT_NAME tool)
target_link_libraries(kfuse-tool PRIVATE kfuse-commands)
