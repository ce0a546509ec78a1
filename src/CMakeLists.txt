file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
file(GLOB kernel_sources CONFIGURE_DEPENDS cpu/*/*_kernels.c)
file(GLOB integer_sources CONFIGURE_DEPENDS cpu/quantized/integer_gemm_kernels.c
     cpu/quantized/weight_only_int8_kernels.c)
list(REMOVE_ITEM kernel_sources ${integer_sources})
list(FILTER sources EXCLUDE REGEX "_kernels.c$")

if(SARD_GPU)
  # OpenCL compiles the GPU kernels on the user's machine, so the library holds their text.
  file(GLOB gpu_kernel_sources CONFIGURE_DEPENDS gpu/kernels/* fuse/epilogue_code.h)
  add_custom_command(
    OUTPUT gpu_kernel_text.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/gpu/kernels/kernels.cl
            -DINCLUDE_ROOT=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=gpu_kernel_text.c
            -DNAME=gpu_kernel_text -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${gpu_kernel_sources} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
  list(APPEND sources gpu_kernel_text.c cuda_kernel_image.c)
  set_source_files_properties(api/providers.c PROPERTIES COMPILE_DEFINITIONS HAVE_GPU)
else()
  list(FILTER sources EXCLUDE REGEX "/src/gpu/")
endif()

file(GLOB_RECURSE hashed_files CONFIGURE_DEPENDS *.c *.h *.inc ../include/*.h)
add_custom_command(
  OUTPUT build_fingerprint.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=build_fingerprint.c -P
          ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake
  DEPENDS ${hashed_files} ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake)
list(APPEND sources build_fingerprint.c)

add_library(sard_objects OBJECT ${sources})
target_include_directories(sard_objects PUBLIC . ../include)
set(objects $<TARGET_OBJECTS:sard_objects>)
# Masks, indices and rare types run on these files' loops, which -O2 does not vectorise.
set_source_files_properties(
  base/element.c base/walk.c ops/elementwise/binary.c ops/elementwise/unary.c
  ops/elementwise/where.c ops/image/resize_kernel.c ops/reduce/cumulative.c
  PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

# Compiles the kernels once more, for one instruction set. The integer ones take `dot_options` too.
function(sard_add_isa name options dot_options)
  string(TOUPPER ${name} upper)
  add_library(sard_${name} OBJECT ${kernel_sources})
  add_library(sard_${name}_integer OBJECT ${integer_sources})
  foreach(target sard_${name} sard_${name}_integer)
    target_include_directories(${target} PRIVATE . ../include)
    target_compile_definitions(${target} PRIVATE ISA_${upper})
    target_compile_options(${target} PRIVATE ${options})
    list(APPEND objects $<TARGET_OBJECTS:${target}>)
  endforeach()
  target_compile_options(sard_${name}_integer PRIVATE ${dot_options})
  target_compile_definitions(sard_objects PRIVATE HAVE_ISA_${upper})
  set(objects ${objects} PARENT_SCOPE)
endfunction()

sard_add_isa(portable "" "")
if(SARD_VECTORS AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  sard_add_isa(avx2 "-mavx2;-mfma;-mf16c" "")
  if(SARD_SIMDE)
    set(emulated -mavx2 -mfma -mf16c -O1 -DUNROLL= -Wno-psabi -include
                 ${PROJECT_SOURCE_DIR}/tests/simde/intrinsics.h)
    sard_add_isa(avx512 "${emulated}" "")
    set_source_files_properties(cpu/cpu.c PROPERTIES COMPILE_DEFINITIONS EMULATES_AVX512)
  else()
    sard_add_isa(avx512 "-mavx512f;-mavx512vl;-mavx512bw;-mavx512dq;-mfma;-mf16c" -mavx512vnni)
  endif()
elseif(SARD_VECTORS AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  sard_add_isa(neon "" -march=armv8.2-a+dotprod)
endif()

set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})

add_library(sard SHARED ${objects})
target_link_libraries(sard PRIVATE ${system_libraries})
# The pool's threads outlive every model, so their code must stay mapped after dlclose.
target_link_options(sard PRIVATE -Wl,-z,nodelete)
set_target_properties(sard PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

# Every symbol is visible here. It is for tests and tools, and is not installed.
add_library(sard_internal STATIC ${objects})
target_link_libraries(sard_internal PUBLIC ${system_libraries})
target_include_directories(sard_internal PUBLIC . ../include)

# The static library is one object whose hidden symbols are made local, so that they cannot
# collide with a program's own.
add_custom_command(
  OUTPUT sard_whole.o
  COMMAND ${CMAKE_LINKER} -r -o sard_whole.o --whole-archive $<TARGET_FILE:sard_internal>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden sard_whole.o
  DEPENDS sard_internal)
add_library(sard_static STATIC sard_whole.o)
target_link_libraries(sard_static PUBLIC ${system_libraries})
set_target_properties(sard_static PROPERTIES OUTPUT_NAME sard LINKER_LANGUAGE C)

foreach(library sard sard_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:include>)
endforeach()
