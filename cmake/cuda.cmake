# Finds nvcc, and adds the rules for the C files in `cuda_images`, which hold the modules' code.
# CUDA_TOOLKIT_MAJOR is 0 without nvcc.
# Only device code is compiled, so the library links neither the CUDA runtime nor C++'s.
set(wanted ${SARD_CUDA})
if(wanted STREQUAL "AUTO" AND NOT "$ENV{SARD_CUDA}" STREQUAL "")
  set(wanted $ENV{SARD_CUDA})
endif()

set(CUDA_TOOLKIT_MAJOR 0)
if(wanted)
  find_program(SARD_NVCC nvcc PATHS $ENV{CUDA_HOME}/bin $ENV{CUDA_PATH}/bin /usr/local/cuda/bin)
  # nvcc wants a C++ compiler only to preprocess, so its version matters little.
  set(nvcc_hosts g++ c++ clang++)
  if(CMAKE_HOST_WIN32)
    set(nvcc_hosts cl) # it accepts no other there
  endif()
  find_program(SARD_NVCC_HOST NAMES ${nvcc_hosts})
  set(nvcc ${SARD_NVCC} -ccbin ${SARD_NVCC_HOST} -allow-unsupported-compiler)
  if(SARD_NVCC AND NOT SARD_NVCC_WORKS STREQUAL "${nvcc}")
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/nvcc_probe.cu "#include <cuda_fp16.h>\n")
    execute_process(COMMAND ${nvcc} --ptx -arch=compute_75 nvcc_probe.cu
                    WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RESULT_VARIABLE failed
                    OUTPUT_QUIET ERROR_VARIABLE reason)
    if(failed)
      message(WARNING "${SARD_NVCC} does not work, so CUDA is left out:\n${reason}")
    else()
      set(SARD_NVCC_WORKS "${nvcc}" CACHE INTERNAL "")
    endif()
  endif()
  if(SARD_NVCC_WORKS STREQUAL "${nvcc}")
    execute_process(COMMAND ${SARD_NVCC} --version OUTPUT_VARIABLE banner)
    if(banner MATCHES "release (1[23])\\.")
      set(CUDA_TOOLKIT_MAJOR ${CMAKE_MATCH_1})
    endif()
  endif()
  if(NOT CUDA_TOOLKIT_MAJOR AND NOT wanted STREQUAL "AUTO")
    message(FATAL_ERROR "SARD_CUDA is on, but no working nvcc of CUDA 12 or 13 was found")
  endif()
endif()

# Compiles a module for those of the cards that load it. Cards after the last compile its PTX.
function(compile_cuda_module name least most)
  set(codes "")
  foreach(card ${SARD_CUDA_ARCHITECTURES})
    if(card GREATER_EQUAL least AND card LESS_EQUAL most)
      list(APPEND codes sm_${card})
    endif()
  endforeach()
  if(most EQUAL 999 OR NOT codes)
    list(APPEND codes compute_${least})
  endif()
  list(JOIN codes "," codes)
  # The smallest form saves a quarter, but only the drivers for CUDA 13 are all sure to read it.
  set(compression -Xfatbin=-compress-all)
  if(CUDA_TOOLKIT_MAJOR GREATER_EQUAL 13)
    list(APPEND compression --compress-mode=size)
  endif()
  # The log has ptxas's account of each kernel's registers, which a test reads.
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/cuda_${name})
  add_custom_command(
    OUTPUT ${stem}.fatbin
    BYPRODUCTS ${stem}.log
    COMMAND ${CMAKE_COMMAND} -DLOG=${stem}.log -P ${PROJECT_SOURCE_DIR}/cmake/logged.cmake --
            ${nvcc} --fatbin -O3 -std=c++17 -arch=compute_${least} -code=${codes}
            ${compression} -Xptxas=-v -I${CMAKE_CURRENT_SOURCE_DIR} -MD -MF ${stem}.d
            ${CMAKE_CURRENT_SOURCE_DIR}/gpu/cuda/kernels/${name}.cu -o ${stem}.fatbin
    DEPFILE ${stem}.d
    COMMENT "Compiling the CUDA module ${name} for ${codes}"
    VERBATIM)
endfunction()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS gpu/cuda/kernels/modules.inc)
file(STRINGS gpu/cuda/kernels/modules.inc modules REGEX "^CUDA_MODULE")
set(cuda_images "")
foreach(line ${modules})
  string(REGEX MATCH "\\((.+), (.+), (.+)\\)" matched ${line})
  set(name ${CMAKE_MATCH_1})
  if(CUDA_TOOLKIT_MAJOR)
    compile_cuda_module(${name} ${CMAKE_MATCH_2} ${CMAKE_MATCH_3})
    set(image ${CMAKE_CURRENT_BINARY_DIR}/cuda_${name}.fatbin)
  else()
    set(image ${CMAKE_CURRENT_BINARY_DIR}/no_cuda_kernels)
    file(CONFIGURE OUTPUT ${image} CONTENT "")
  endif()
  add_custom_command(
    OUTPUT cuda_image_${name}.c
    COMMAND ${CMAKE_COMMAND} -DINPUT=${image} -DOUTPUT=cuda_image_${name}.c
            -DNAME=cuda_image_${name} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${image} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  list(APPEND cuda_images cuda_image_${name}.c)
endforeach()

file(GLOB cuda_host_sources gpu/cuda/*.c)
set_source_files_properties(${cuda_host_sources} PROPERTIES COMPILE_DEFINITIONS
                                                            CUDA_TOOLKIT_MAJOR=${CUDA_TOOLKIT_MAJOR})
set(CUDA_TOOLKIT_MAJOR ${CUDA_TOOLKIT_MAJOR} PARENT_SCOPE)
