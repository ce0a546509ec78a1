find_package(JPEG QUIET)
find_package(PNG QUIET)
find_package(TIFF QUIET)
find_path(WEBP_INCLUDE_DIR webp/demux.h)
find_library(WEBP_LIBRARY webp)
find_library(WEBP_DEMUX_LIBRARY webpdemux)
find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
find_path(EVENT_INCLUDE_DIR event2/http.h)
find_library(EVENT_LIBRARY event)
find_path(NGHTTP2_INCLUDE_DIR nghttp2/nghttp2.h)
find_library(NGHTTP2_LIBRARY nghttp2)
if(NOT (JPEG_FOUND AND PNG_FOUND AND TIFF_FOUND AND WEBP_INCLUDE_DIR AND WEBP_LIBRARY
        AND WEBP_DEMUX_LIBRARY AND JANSSON_INCLUDE_DIR AND JANSSON_LIBRARY AND EVENT_INCLUDE_DIR
        AND EVENT_LIBRARY AND NGHTTP2_INCLUDE_DIR AND NGHTTP2_LIBRARY))
  message(WARNING "Skipping the sard command, which needs jansson, libjpeg-turbo, libpng, libtiff, "
                  "libwebp, libevent and nghttp2. On Debian or Ubuntu: apt install libjansson-dev "
                  "libjpeg-dev libpng-dev libtiff-dev libwebp-dev libevent-dev libnghttp2-dev")
  return()
endif()

# glibc and musl have it built in.
if(NOT is_linux)
  find_package(Iconv REQUIRED)
endif()

add_subdirectory(../frontend ../frontend)
add_subdirectory(../server ../server)

# Everything but main, so that tests and fuzzers can call the readers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
# The page of `sard inspect --html` is joined from its parts, and embedded.
set(page_folder ${CMAKE_CURRENT_SOURCE_DIR}/inspect/page)
file(GLOB page_parts CONFIGURE_DEPENDS ${page_folder}/web/*)
add_custom_command(
  OUTPUT page_template.c
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_template.html -P ${page_folder}/join.cmake
  COMMAND ${CMAKE_COMMAND} -DINPUT=page_template.html -DOUTPUT=page_template.c -DNAME=page_template
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${page_parts} ${page_folder}/join.cmake ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_library(sard_cli_parts STATIC ${sources} page_template.c)
target_include_directories(sard_cli_parts PUBLIC . PRIVATE ${WEBP_INCLUDE_DIR})
target_link_libraries(sard_cli_parts PUBLIC sard_server JPEG::JPEG PNG::PNG TIFF::TIFF
                      ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY})

add_executable(sard_cli main.c)
target_link_libraries(sard_cli PRIVATE sard_cli_parts)
set_target_properties(sard_cli PROPERTIES OUTPUT_NAME sard RUNTIME_OUTPUT_DIRECTORY
                                                          ${PROJECT_BINARY_DIR}/bin)

if(NOT SKBUILD)
  install(TARGETS sard_cli)
  # For tests/cli. `make test-python` builds them.
  add_executable(picture_tool EXCLUDE_FROM_ALL ../tests/cli/picture_tool.c)
  target_link_libraries(picture_tool PRIVATE sard_cli_parts)
  add_executable(faulty_sard EXCLUDE_FROM_ALL main.c ../tests/cli/faulty_kernels.c)
  target_link_libraries(faulty_sard PRIVATE sard_cli_parts)
  target_link_options(faulty_sard PRIVATE
                      LINKER:--wrap=gemm_variants,--wrap=integer_gemm_variants,--wrap=nbits_variants)
endif()
