file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/src/onnxruntime/|/src/base/os/")
list(TRANSFORM system_folders REPLACE ".+" "base/os/\\0/*.c" OUTPUT_VARIABLE os_patterns)
file(GLOB_RECURSE os_sources CONFIGURE_DEPENDS ${os_patterns})
list(APPEND sources ${os_sources})
include(${PROJECT_SOURCE_DIR}/cmake/cpu_kernels.cmake)
list(REMOVE_ITEM sources ${kernel_sources})
list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/cpu_variants.c)

# Only the command and the server use these parts of base/os, so the library leaves them out.
set(program_os_sources ${os_sources})
list(FILTER program_os_sources INCLUDE REGEX "/(output|path|process|socket)\\.c$")
list(REMOVE_ITEM sources ${program_os_sources})

if(SARD_GPU)
  # OpenCL compiles the GPU kernels on the user's machine, so the library holds their text.
  file(GLOB_RECURSE gpu_kernel_sources CONFIGURE_DEPENDS gpu/kernels/* fuse/epilogue_code.h)
  add_custom_command(
    OUTPUT gpu_kernel_text.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/gpu/kernels/kernels.cl
            -DINCLUDE_ROOT=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=gpu_kernel_text.c
            -DNAME=gpu_kernel_text -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${gpu_kernel_sources} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
  list(APPEND sources gpu_kernel_text.c)
  add_library(sard_cuda_images OBJECT ${cuda_images})
  set(image_objects $<TARGET_OBJECTS:sard_cuda_images>)
  set_source_files_properties(session/providers.c session/load/tactics.c session/run/devices.c
                              PROPERTIES COMPILE_DEFINITIONS HAVE_GPU)
else()
  list(FILTER sources EXCLUDE REGEX "/src/gpu/|/src/session/gpu_check")
endif()

file(GLOB_RECURSE hashed_files CONFIGURE_DEPENDS *.c *.h *.inc *.cmake ../include/*.h)
add_custom_command(
  OUTPUT build_fingerprint.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=build_fingerprint.c -P
          ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake
  DEPENDS ${hashed_files} ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake)
list(APPEND sources build_fingerprint.c)

add_library(sard_objects OBJECT ${sources})
target_include_directories(sard_objects PUBLIC . ../include)
set(objects $<TARGET_OBJECTS:sard_objects> $<TARGET_OBJECTS:sard_onnxruntime_objects>
            ${kernel_objects})
# Masks, indices and rare types run on these files' loops, which -O2 does not vectorise.
set_source_files_properties(
  base/element.c base/walk.c ops/elementwise/binary.c ops/elementwise/unary.c
  ops/elementwise/where.c ops/image/resize_kernel.c ops/generate/random.c ops/generate/range.c ops/ml/scaling.c
  ops/quantized/gather_block_quantized.c ops/quantized/conv.c ops/quantized/matmul.c ops/nn/conv_transpose.c
  PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
set_source_files_properties(base/os/windows/exception.c PROPERTIES COMPILE_OPTIONS -fms-extensions)

add_library(sard SHARED ${objects} ${image_objects})
target_link_libraries(sard PRIVATE ${system_libraries})
export_functions_of(sard ${PROJECT_SOURCE_DIR}/include/sard.h)
if(is_linux)
  # The pool's threads outlive every model, so their code must stay mapped after dlclose. macOS
  # never unloads a library that has thread-local variables, and on Windows thread_start sees to it.
  target_link_options(sard PRIVATE -Wl,-z,nodelete)
endif()
set_target_properties(sard PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

# Every symbol is visible here. It is for the command, tests and tools, and is not installed.
add_library(sard_internal STATIC ${objects})
target_link_libraries(sard_internal PUBLIC ${system_libraries})
target_include_directories(sard_internal PUBLIC . ../include)
if(SKBUILD AND CUDA_TOOLKIT_MAJOR AND is_linux)
  # CUDA's code is most of a wheel, so its extension and its command share one copy.
  set_target_properties(sard_cuda_images PROPERTIES C_VISIBILITY_PRESET default)
  add_library(sard_cuda_kernels SHARED ${image_objects})
  target_link_libraries(sard_internal PUBLIC sard_cuda_kernels)
  install(TARGETS sard_cuda_kernels LIBRARY DESTINATION sard/lib)
else()
  target_sources(sard_internal PRIVATE ${image_objects})
endif()

add_library(sard_program_os STATIC ${program_os_sources})
target_link_libraries(sard_program_os PUBLIC sard_internal ${program_libraries})

# The static library is one object whose hidden symbols are made local, so that they cannot
# collide with a program's own. That needs the tools of ELF.
set(public_libraries sard)
if(is_linux)
  add_custom_command(
    OUTPUT sard_whole.o
    COMMAND ${CMAKE_LINKER} -r -o sard_whole.o --whole-archive $<TARGET_FILE:sard_internal>
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden sard_whole.o
    DEPENDS sard_internal)
  add_library(sard_static STATIC sard_whole.o)
  target_link_libraries(sard_static PUBLIC ${system_libraries})
  set_target_properties(sard_static PROPERTIES OUTPUT_NAME sard LINKER_LANGUAGE C)
  list(APPEND public_libraries sard_static)
endif()
set(public_libraries ${public_libraries} PARENT_SCOPE)

foreach(library ${public_libraries})
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:include>)
endforeach()

add_subdirectory(onnxruntime)
