# What the command and the server share: JSON tensors, the console and users' files.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(sard_frontend STATIC ${sources})
target_include_directories(sard_frontend PUBLIC ..)
target_include_directories(sard_frontend SYSTEM PUBLIC ${JANSSON_INCLUDE_DIR})
target_link_libraries(sard_frontend PUBLIC sard_program_os ${JANSSON_LIBRARY})
target_link_libraries(sard_frontend PUBLIC $<TARGET_NAME_IF_EXISTS:Iconv::Iconv>)
