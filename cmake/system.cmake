# What differs between the systems. Sets `system_folders`, the parts of src/base/os that are
# compiled, `system_libraries`, and `program_libraries`, which only the command needs.
set(os_folder ${PROJECT_SOURCE_DIR}/src/base/os)
if(WIN32)
  if(NOT MINGW OR NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
    # GCC misaligns the AVX registers that it spills there.
    message(FATAL_ERROR "On Windows, Sard needs clang for MinGW, such as that of MSYS2's CLANG64")
  endif()
  set(system_folders common windows)
  set(system_libraries advapi32)
  set(program_libraries ws2_32 winmm iphlpapi shell32) # a static libevent needs the last two
  # The first gives localtime_r. MinGW's printf writes numbers as glibc's does, and Windows' not.
  add_compile_definitions(_POSIX_THREAD_SAFE_FUNCTIONS __USE_MINGW_ANSI_STDIO=1)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-I${os_folder}/windows/libc;-I${PROJECT_SOURCE_DIR}/src>")
  # A library is found beside the program, under the name that Windows' programs ask for.
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--stack,8388608")
elseif(APPLE)
  set(system_folders common posix macos)
  set(system_libraries "")
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-I${os_folder}/macos/libc;-I${PROJECT_SOURCE_DIR}/src>")
else()
  find_package(Threads REQUIRED)
  set(system_folders common posix linux)
  set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
  set(is_linux ON)
endif()

# Makes a shared library on Windows export the functions that a header marks with SARD_API. The
# same objects go into several libraries, so they cannot say that themselves.
function(export_functions_of target header)
  if(NOT WIN32)
    return()
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(REGEX MATCHALL "\nSARD_API[^(]+" declarations "${text}")
  list(TRANSFORM declarations REPLACE ".*[^A-Za-z0-9_]" "")
  list(JOIN declarations "\n" names)
  file(CONFIGURE OUTPUT ${target}.def CONTENT "EXPORTS\n${names}\n")
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}.def)
endfunction()
