add_library(kfuse-shim SHARED arrays.c held.c hooks.c interpose.c origins.c rules.c thunks.c)
add_library(kfuse::shim ALIAS kfuse-shim)
set_target_properties(kfuse-shim PROPERTIES EXPORT_NAME shim)
target_link_libraries(kfuse-shim PRIVATE kfuse-application)
target_link_options(kfuse-shim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                               INTERFACE $<HOST_LINK:LINKER:--no-as-needed>)
install(TARGETS kfuse-shim EXPORT kfuse-targets)
