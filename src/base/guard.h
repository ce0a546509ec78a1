/* AddressSanitizer sees only where a block of the heap ends. In the fuzzers' build, whatever cuts a
 * block into parts leaves a gap after each, and forbids the gaps. Elsewhere this costs nothing. */
#ifndef BASE_GUARD_H
#define BASE_GUARD_H

#ifdef FOR_FUZZING
#include <sanitizer/asan_interface.h>
#define GUARD_BYTES 64
#define guard_forbid(address, size) __asan_poison_memory_region(address, size)
#define guard_allow(address, size) __asan_unpoison_memory_region(address, size)
#else
#define GUARD_BYTES 0
#define guard_forbid(address, size) ((void)(address), (void)(size))
#define guard_allow(address, size) ((void)(address), (void)(size))
#endif

#endif
