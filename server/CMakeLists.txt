# The inference server, which `sard serve` starts.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(sard_server STATIC ${sources})
target_include_directories(sard_server SYSTEM PUBLIC ${EVENT_INCLUDE_DIR} ${NGHTTP2_INCLUDE_DIR})
target_link_libraries(sard_server PUBLIC sard_frontend ${EVENT_LIBRARY} ${NGHTTP2_LIBRARY})
