find_package(JPEG QUIET)
find_package(PNG QUIET)
find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
find_path(EVENT_INCLUDE_DIR event2/http.h)
find_library(EVENT_LIBRARY event)
if(NOT (JPEG_FOUND AND PNG_FOUND AND JANSSON_INCLUDE_DIR AND JANSSON_LIBRARY AND EVENT_INCLUDE_DIR
        AND EVENT_LIBRARY))
  message(WARNING "Skipping the sard command, which needs jansson, libjpeg-turbo, libpng and libevent. "
                  "On Debian or Ubuntu: apt install libjansson-dev libjpeg-dev libpng-dev libevent-dev")
  return()
endif()

add_subdirectory(../frontend ../frontend)
add_subdirectory(../server ../server)

# Everything but main, so that tests and fuzzers can call the readers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(sard_cli_parts STATIC ${sources})
target_include_directories(sard_cli_parts PUBLIC .)
target_link_libraries(sard_cli_parts PUBLIC sard_server JPEG::JPEG PNG::PNG)

add_executable(sard_cli main.c)
target_link_libraries(sard_cli PRIVATE sard_cli_parts)
set_target_properties(sard_cli PROPERTIES OUTPUT_NAME sard RUNTIME_OUTPUT_DIRECTORY
                                                          ${PROJECT_BINARY_DIR}/bin)

if(NOT SKBUILD)
  install(TARGETS sard_cli)
  # For tests/cli. `make test-python` builds it.
  add_executable(picture_tool EXCLUDE_FROM_ALL ../tests/cli/picture_tool.c)
  target_link_libraries(picture_tool PRIVATE sard_cli_parts)
endif()
