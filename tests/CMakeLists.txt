# Each tests/c/NAME_test.c is a cmocka program. The other files there are helpers for all of them.
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB test_sources CONFIGURE_DEPENDS c/*_test.c)
if(WIN32)
  list(APPEND test_sources c/windows/win32_test.c)
endif()
file(GLOB helper_sources CONFIGURE_DEPENDS c/*.c)
list(FILTER helper_sources EXCLUDE REGEX "_test\\.c$")

set(test_libraries sard_program_os PkgConfig::cmocka)
if(helper_sources)
  add_library(test_helpers STATIC EXCLUDE_FROM_ALL ${helper_sources})
  target_link_libraries(test_helpers PUBLIC ${test_libraries})
  set(test_libraries test_helpers)
endif()

add_custom_target(c_tests)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE ${test_libraries})
  add_dependencies(c_tests ${name})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT UBSAN_OPTIONS=print_stacktrace=1)
endforeach()

set(counted_pool ${PROJECT_SOURCE_DIR}/src/base/thread_pool.c)
target_sources(thread_pool_test PRIVATE ${counted_pool})
# On Windows, clang would also ask for a runtime that this needs nothing of.
set_source_files_properties(${counted_pool} PROPERTIES COMPILE_OPTIONS
                            "-fsanitize-coverage=trace-pc;$<$<BOOL:${WIN32}>:-fno-rtlib-defaultlib>")

if(WIN32)
  enable_language(CXX)
  target_sources(win32_test PRIVATE abi/library/throw.cpp)
  set_source_files_properties(abi/library/throw.cpp PROPERTIES COMPILE_OPTIONS -std=c++17)
  # For tests/windows.
  add_library(repeat_scaled MODULE EXCLUDE_FROM_ALL ../examples/plugin/repeat_scaled.c)
  target_include_directories(repeat_scaled PRIVATE ../include)
  add_dependencies(c_tests repeat_scaled)
endif()

set(checked_files ${PROJECT_SOURCE_DIR}/src/base/os/common/temp_file.c)
target_sources(export_test PRIVATE ${checked_files})
foreach(step keep name replace link remove)
  set_property(SOURCE ${checked_files} APPEND PROPERTY COMPILE_DEFINITIONS disk_${step}=checked_${step})
endforeach()

if(is_linux AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(abi/host)
  add_subdirectory(reliability/host)
endif()

if(CUDA_TOOLKIT_MAJOR)
  add_subdirectory(cuda/stand_in)
endif()
