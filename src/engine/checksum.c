#include "engine/checksum.h"

#include "base/checked.h"
#include "base/os/lock.h"
#include "base/os/machine.h"
#include "base/os/pages.h"

#include <string.h>

/* Working on several blocks at once hides the latency of the CRC instruction and of memory. */
#define STREAMS 8
#define PIECE_BYTES (STREAMS * CHECKSUM_BLOCK)
#define BLOCKS_PER_TASK 32
#define BLOCKS_PER_ROUND 2048

static uint32_t tables[8][256];

static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 64; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
            tables[bit / 8][byte] = crc;
        }
    }
}

static uint64_t word_at(const unsigned char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

uint32_t crc32c_portable(uint32_t crc, const void *data, size_t size) {
    static once_guard once = ONCE_INITIALIZER;
    run_once(&once, fill_tables);
    const unsigned char *bytes = data;
    crc = ~crc;
    for (; size >= 8; size -= 8, bytes += 8) {
        uint64_t word = word_at(bytes) ^ crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= tables[7 - i][word >> 8 * i & 255];
    }
    for (; size > 0; size--)
        crc = crc >> 8 ^ tables[0][(crc ^ *bytes++) & 255];
    return ~crc;
}

/* Needs FEATURE_CRC32. It is written in assembly, so that this file needs no compiler flags. */
static inline uint64_t crc_instruction(uint64_t crc, uint64_t word) {
#if defined(__x86_64__)
    __asm__("crc32q %1, %0" : "+r"(crc) : "rm"(word));
#elif defined(__aarch64__)
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
#else
    crc = ~crc32c_portable(~(uint32_t)crc, &word, sizeof word);
#endif
    return crc;
}

static void crc_of_streams(const unsigned char *bytes, uint32_t *results) {
    uint64_t crcs[STREAMS];
    for (int stream = 0; stream < STREAMS; stream++)
        crcs[stream] = UINT32_MAX;
    for (size_t offset = 0; offset < CHECKSUM_BLOCK; offset += 8) {
#pragma GCC unroll 8
        for (int stream = 0; stream < STREAMS; stream++)
            crcs[stream] =
                crc_instruction(crcs[stream], word_at(bytes + stream * CHECKSUM_BLOCK + offset));
    }
    for (int stream = 0; stream < STREAMS; stream++)
        results[stream] = ~(uint32_t)crcs[stream];
}

static void crc_of_piece(const unsigned char *bytes, size_t size, uint32_t *results) {
    if (size == PIECE_BYTES && machine_features() & FEATURE_CRC32) {
        crc_of_streams(bytes, results);
        return;
    }
    for (size_t done = 0; done < size; done += CHECKSUM_BLOCK)
        *results++ = crc32c_portable(0, bytes + done,
                                     size - done < CHECKSUM_BLOCK ? size - done : CHECKSUM_BLOCK);
}

typedef struct checksum_job {
    const file *source;         /* NULL for bytes that are in memory */
    size_t offset, size;        /* in the file */
    const unsigned char *bytes; /* those that are in memory */
    unsigned char *out;         /* for all the bytes of the file, or a piece for each worker */
    bool keeps_all;
    page_supply pages; /* of `out`, if it keeps all */
    size_t round_start;
    uint32_t crcs[BLOCKS_PER_ROUND];
    _Atomic sard_status status;
    sard_error *error;
} checksum_job;

static const unsigned char *fetch_piece(checksum_job *job, size_t start, size_t size, int worker) {
    if (!job->source)
        return job->bytes + start;
    unsigned char *piece = job->out + (job->keeps_all ? start : (size_t)worker * PIECE_BYTES);
    if (job->keeps_all && size == PIECE_BYTES)
        pages_populate(&job->pages, start, size);
    sard_error cause;
    sard_status status =
        file_read((file_range){.source = job->source, .offset = job->offset + start, .size = size},
                  piece, &cause);
    if (status != SARD_OK &&
        atomic_compare_exchange_strong(&job->status, &(sard_status){SARD_OK}, status))
        error_write(job->error, "%s", cause.message);
    return status == SARD_OK ? piece : NULL;
}

static void crc_of_blocks(const void *arguments, int64_t begin, int64_t end, int worker) {
    checksum_job *job = (checksum_job *)arguments;
    for (int64_t block = begin; block < end && job->status == SARD_OK; block += STREAMS) {
        size_t start = job->round_start + (size_t)block * CHECKSUM_BLOCK;
        size_t size = job->size - start < PIECE_BYTES ? job->size - start : PIECE_BYTES;
        const unsigned char *piece = fetch_piece(job, start, size, worker);
        if (piece)
            crc_of_piece(piece, size, &job->crcs[block]);
    }
}

static uint32_t run_job(checksum_job *job, thread_pool *pool) {
    uint32_t whole = 0;
    while (job->round_start < job->size && job->status == SARD_OK) {
        int64_t left = (int64_t)(job->size - job->round_start);
        int64_t blocks = min_i64(divide_up(left, CHECKSUM_BLOCK), BLOCKS_PER_ROUND);
        parallel_ranges(pool, blocks, BLOCKS_PER_TASK, crc_of_blocks, job);
        whole = crc32c_portable(whole, job->crcs, (size_t)blocks * sizeof *job->crcs);
        job->round_start += (size_t)blocks * CHECKSUM_BLOCK;
    }
    return whole;
}

uint32_t checksum(const void *data, size_t size, thread_pool *pool) {
    return run_job(&(checksum_job){.bytes = data, .size = size}, pool);
}

sard_status checksum_read(file_range range, void *out, thread_pool *pool, uint32_t *result,
                          sard_error *error) {
    void *pieces = out ? NULL : memory_allocate_lasting(NULL, (size_t)pool->threads * PIECE_BYTES);
    if (!out && !pieces)
        return fail_memory(error);
    checksum_job job = {.source = range.source,
                        .offset = range.offset,
                        .size = range.size,
                        .out = out ? out : pieces,
                        .keeps_all = out != NULL,
                        .pages = {.block = out, .size = range.size},
                        .error = error};
    *result = run_job(&job, pool);
    memory_free(pieces);
    return job.status;
}
