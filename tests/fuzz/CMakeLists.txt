# Each targets/NAME.c is a libFuzzer program. Other builds only know their flags, for clang-tidy.
file(GLOB mutator_sources CONFIGURE_DEPENDS mutator/*.c)
add_library(fuzz_library STATIC EXCLUDE_FROM_ALL exercise.c ${mutator_sources})
target_link_libraries(fuzz_library PUBLIC sard_internal)
target_include_directories(fuzz_library PUBLIC .)

add_library(fuzz_command STATIC EXCLUDE_FROM_ALL formats.c serving.c)
target_link_libraries(fuzz_command PUBLIC sard_cli_parts)
target_include_directories(fuzz_command PUBLIC .)

function(add_fuzzers library)
  foreach(name ${ARGN})
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL targets/${name}.c)
    target_include_directories(fuzz_${name} PRIVATE .)
    target_link_libraries(fuzz_${name} PRIVATE ${library} -fsanitize=fuzzer)
  endforeach()
endfunction()
add_fuzzers(fuzz_library onnx outline graph engine tactics)
add_fuzzers(sard_internal adapter)
add_fuzzers(fuzz_command npy npz pb json http http_parser grpc pbtxt labels picture bmp)
if(NOT SARD_GPU)
  target_sources(fuzz_tactics PRIVATE ${PROJECT_SOURCE_DIR}/src/gpu/tactics/saved.c)
  target_compile_options(fuzz_tactics PRIVATE $<$<BOOL:${SARD_FUZZ}>:-fsanitize=fuzzer-no-link>)
endif()

if(SARD_FUZZ)
  # Coverage stays out of the vector kernels, and only the command's readers trace comparisons:
  # elsewhere both would mostly slow the loops.
  target_compile_options(sard_objects PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  foreach(readers sard_onnxruntime_objects sard_cli_parts sard_server sard_frontend)
    target_compile_options(${readers} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  # In those kernels, AddressSanitizer alone watches the pointers.
  get_directory_property(targets DIRECTORY ${PROJECT_SOURCE_DIR}/src DEFINITION kernel_targets)
  foreach(kernels ${targets})
    target_compile_options(${kernels} PRIVATE -fno-sanitize=pointer-overflow,null,object-size)
  endforeach()
endif()
