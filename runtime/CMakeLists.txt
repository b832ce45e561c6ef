file(GLOB sources CONFIGURE_DEPENDS *.c cache/*.c)
# The objects are also linked into a test that makes their allocations fail.
add_library(kfuse-objects OBJECT ${sources})
target_include_directories(kfuse-objects PUBLIC .)
target_compile_definitions(kfuse-objects PRIVATE KFUSE_VERSION="${PROJECT_VERSION}")
target_compile_options(kfuse-objects PRIVATE -fno-semantic-interposition)
target_link_libraries(kfuse-objects PUBLIC kfuse-support kfuse-jit xxhash m Threads::Threads ${CMAKE_DL_LIBS})

add_library(kfuse SHARED)
add_library(kfuse::kfuse ALIAS kfuse)
set_target_properties(kfuse PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(kfuse PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(kfuse PRIVATE kfuse-objects)
# A cancelled background thread may outlive the last device, so dlclose must leave its code.
target_link_options(kfuse PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)

include(StandardHeaders.cmake)
