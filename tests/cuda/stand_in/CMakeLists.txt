# The stand-in for libcuda; see stand_in.h. It is never installed.
enable_language(CXX)
get_filename_component(toolkit ${SARD_NVCC} REALPATH)
get_filename_component(toolkit ${toolkit}/../.. ABSOLUTE)
find_path(SARD_CUDA_HEADERS cuda.h HINTS ${toolkit}/include ${toolkit}/targets/*/include REQUIRED
          NO_CMAKE_FIND_ROOT_PATH)

file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/gpu/cuda/kernels/*.cu)
add_library(cuda_stand_in SHARED EXCLUDE_FROM_ALL driver.cpp fibres.cpp instructions.cpp
                                                  graphs.cpp kernels.cpp memory.cpp streams.cpp
                                                  ${modules})
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(cuda_stand_in SYSTEM PRIVATE ${SARD_CUDA_HEADERS})
target_compile_options(cuda_stand_in PRIVATE -std=c++17 -O1 -march=native -fno-strict-aliasing
                                             -Wno-unknown-pragmas)
# A GPU faults on a misaligned load, which most hosts allow.
set(module_options -fsanitize=alignment -fsanitize-undefined-trap-on-error -Wno-unused-function
                   -include ${CMAKE_CURRENT_SOURCE_DIR}/device_code.h)
set_source_files_properties(${modules} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${module_options}")
# The tiled products judge all the others, so their speed repays the longer compilation.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/gpu/cuda/kernels/shared.cu APPEND
             PROPERTY COMPILE_OPTIONS -O2)
set_source_files_properties(fibres.cpp instructions.cpp PROPERTIES COMPILE_OPTIONS -O3)
if(WIN32)
  # It is not beside the programs, so that they find it only where a test asks for that.
  set(placed RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_sources(cuda_stand_in PRIVATE windows.cpp)
  set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME nvcuda PREFIX "" ${placed})
else()
  target_sources(cuda_stand_in PRIVATE posix.cpp)
  set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
endif()

# Windows would load a link as a second library, so each name is a DLL that forwards its functions.
function(add_forwarder name source)
  file(READ ${PROJECT_SOURCE_DIR}/src/gpu/cuda/${source}_api.inc text)
  string(REGEX MATCHALL "VENDOR_FUNCTION\\([^,]+,[ \n]*[A-Za-z0-9_]+" functions "${text}")
  list(TRANSFORM functions REPLACE ".*[ \n](.+)" "\\1 = nvcuda.\\1")
  list(JOIN functions "\n" lines)
  file(CONFIGURE OUTPUT ${name}.def CONTENT "EXPORTS\n${lines}\n")
  file(CONFIGURE OUTPUT empty.c CONTENT "")
  add_library(${name} SHARED EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${name}.def empty.c)
  set_target_properties(${name} PROPERTIES ${placed})
  add_dependencies(cuda_stand_in ${name})
endfunction()

# The same library stands in for those whose headers are here.
foreach(library cublasLt:${CUDA_TOOLKIT_MAJOR} cudnn:9)
  string(REGEX MATCH "(.*):(.*)" matched ${library})
  string(TOLOWER ${CMAKE_MATCH_1} source)
  if(EXISTS ${SARD_CUDA_HEADERS}/${CMAKE_MATCH_1}.h)
    file(GLOB library_sources CONFIGURE_DEPENDS ${source}*.cpp)
    target_sources(cuda_stand_in PRIVATE ${library_sources})
    if(WIN32)
      add_forwarder(${CMAKE_MATCH_1}64_${CMAKE_MATCH_2} ${source})
    else()
      file(CREATE_LINK libcuda.so.1
           ${CMAKE_CURRENT_BINARY_DIR}/lib${CMAKE_MATCH_1}.so.${CMAKE_MATCH_2} SYMBOLIC)
    endif()
  endif()
endforeach()
add_dependencies(c_tests cuda_stand_in)

if(NOT WIN32)
  add_executable(random_matmuls EXCLUDE_FROM_ALL ../random_matmuls.c)
  target_link_libraries(random_matmuls PRIVATE sard_internal cuda_stand_in)
  add_dependencies(c_tests random_matmuls)
endif()
