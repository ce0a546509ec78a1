file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(reliability_host EXCLUDE_FROM_ALL ${sources})
target_link_libraries(reliability_host PRIVATE sard_internal)

# allocations.c, quota.c and balance.c stand between the library and these.
foreach(name arena_allocate arena_array arena_copy arena_text arena_format fopen sched_getaffinity
             parallel_for parallel_ranges)
  target_link_options(reliability_host PRIVATE -Wl,--wrap=${name})
endforeach()

# Where addresses are widely randomised, a sanitizer may find the program in its own range.
if(SARD_SANITIZE)
  target_link_options(reliability_host PRIVATE -no-pie)
endif()

option(SARD_COUNT_BLOCKS "Count the library's basic blocks; only the tests' hosts link then" OFF)
if(SARD_COUNT_BLOCKS)
  target_compile_options(sard_objects PRIVATE -fsanitize-coverage=trace-pc)
endif()
set_source_files_properties(blocks.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
