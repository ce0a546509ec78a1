# These are part of every library, because an operator library for ONNX Runtime needs the table.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/exports.c$")
add_library(sard_onnxruntime_objects OBJECT ${sources})
target_include_directories(sard_onnxruntime_objects PRIVATE .. ../../include)

# libonnxruntime.so.1 holds its own copy of the engine. Programs and wheels take it by copying or
# linking that one file into a folder of their own, from where it could not find a libsard.
add_library(sard_onnxruntime SHARED exports.c $<$<TARGET_EXISTS:sard_cuda_kernels>:${image_objects}>)
target_link_libraries(sard_onnxruntime PRIVATE sard_internal)
export_functions_of(sard_onnxruntime ${CMAKE_CURRENT_SOURCE_DIR}/api.h)
set_target_properties(
  sard_onnxruntime PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1
                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sard
                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sard)

if(is_linux)
  # A program asks for the symbol version of the exact release that it was linked with. The loader
  # accepts a symbol without a version, as long as the library has a version of that name.
  file(STRINGS types.h version_line REGEX "define ONNXRUNTIME_API_VERSION ")
  string(REGEX MATCH "[0-9]+" newest "${version_line}")
  set(versions "")
  foreach(minor RANGE 1 ${newest})
    foreach(patch RANGE 0 5)
      string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
    endforeach()
  endforeach()
  set(version_script ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
  file(CONFIGURE OUTPUT ${version_script} CONTENT "${versions}")
  target_link_options(sard_onnxruntime PRIVATE -Wl,--version-script=${version_script}
                      -Wl,--exclude-libs,ALL -Wl,--as-needed -Wl,--gc-sections -Wl,-z,nodelete)
  set_target_properties(sard_onnxruntime PROPERTIES LINK_DEPENDS ${version_script})
endif()

# Its folder is off the loader's path, so that installing Sard hides no ONNX Runtime.
if(NOT SKBUILD)
  install(TARGETS sard_onnxruntime LIBRARY DESTINATION lib/sard RUNTIME DESTINATION lib/sard
                                   ARCHIVE DESTINATION lib/sard)
endif()
