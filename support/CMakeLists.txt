add_library(kfuse-support STATIC file.c status.c)
target_include_directories(kfuse-support PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
