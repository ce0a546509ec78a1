file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(abi_host EXCLUDE_FROM_ALL ${sources} ../../reliability/host/blocks.c
                                         ${PROJECT_SOURCE_DIR}/src/onnxruntime/exports.c)
target_link_libraries(abi_host PRIVATE sard_internal)
set_source_files_properties(../../reliability/host/blocks.c PROPERTIES COMPILE_OPTIONS
                                                                       -fno-sanitize=all)
if(SARD_SANITIZE)
  target_link_options(abi_host PRIVATE -no-pie)
endif()
