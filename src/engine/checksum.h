/* The engine file's checksum: the CRC-32C of the list of the CRC-32Cs of 64 KiB blocks. Blocks are
 * independent, so it runs at the speed of memory, and it still catches every changed byte. */
#ifndef ENGINE_CHECKSUM_H
#define ENGINE_CHECKSUM_H

#include "base/os/file.h"
#include "base/thread_pool.h"

#define CHECKSUM_BLOCK ((size_t)64 << 10)

uint32_t checksum(const void *data, size_t size, thread_pool *pool);

/* The checksum of a range of a file, which is also copied to `out` unless that is NULL. The pieces
 * are read in parallel, and each is summed while it is in cache. */
sard_status checksum_read(file_range range, void *out, thread_pool *pool, uint32_t *result,
                          sard_error *error);

/* Continues `crc`, which starts as 0, without the processor's own instruction. */
uint32_t crc32c_portable(uint32_t crc, const void *data, size_t size);

#endif
