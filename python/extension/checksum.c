/* A checksum of memory, at the speed of memory, by which the backend for PyTorch sees that weights
 * have changed. It is not meant to withstand someone who constructs a collision. */
#include "core.h"

#include "base/thread_pool.h"

enum {
    LANES = 4, /* independent chains of multiplications, each over 16 bytes of a block */
    BLOCK_BYTES = 16 * LANES,
    CHUNK_BYTES = 1 << 19,
    STREAMS = 6, /* memory is faster when it is read at several places at once */
    PREFETCH_BYTES = 768
};

static const uint64_t SEED = 0xD1B54A32D192ED03u;

typedef struct chunk {
    const unsigned char *data;
    size_t size;
} chunk;

typedef struct checksum_job {
    const chunk *chunks;
    atomic_uint_least64_t *sum;
} checksum_job;

/* Both halves of a product, so that each bit of a factor affects the whole result. Weights are full
 * of zeros and small numbers, which must not be factors: the constant scrambles `plain`, and
 * `scrambled` must include SEED or an earlier result. */
static uint64_t mix(uint64_t plain, uint64_t scrambled) {
    __uint128_t product = (__uint128_t)(plain ^ 0x9E3779B97F4A7C15u) * scrambled;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The prefetch asks that the block push nothing out of the outer caches. */
static inline void add_block(uint64_t lanes[LANES], const unsigned char *block) {
    __builtin_prefetch((const void *)((uintptr_t)block + PREFETCH_BYTES), 0, 0);
#pragma GCC unroll 4
    for (size_t lane = 0; lane < LANES; lane++) {
        uint64_t first, second;
        memcpy(&first, block + 16 * lane, sizeof first);
        memcpy(&second, block + 16 * lane + 8, sizeof second);
        lanes[lane] = mix(first, second + lanes[lane]);
    }
}

/* Each chunk's result depends on its index, so their sum may be taken in any order. */
static void add_chunk(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const checksum_job *job = arguments;
    chunk part = job->chunks[index];
    uint64_t lanes[LANES] = {SEED, SEED, SEED, SEED};
    size_t stream_bytes = part.size / STREAMS / BLOCK_BYTES * BLOCK_BYTES;
    for (size_t at = 0; at < stream_bytes; at += BLOCK_BYTES)
#pragma GCC unroll 6
        for (size_t stream = 0; stream < STREAMS; stream++)
            add_block(lanes, part.data + stream * stream_bytes + at);
    part.data += STREAMS * stream_bytes;
    part.size -= STREAMS * stream_bytes;
    for (; part.size >= BLOCK_BYTES; part.size -= BLOCK_BYTES, part.data += BLOCK_BYTES)
        add_block(lanes, part.data);
    unsigned char tail[BLOCK_BYTES] = {0};
    memcpy(tail, part.data, part.size);
    add_block(lanes, tail);
    uint64_t result = mix((uint64_t)index, SEED + job->chunks[index].size);
    for (size_t lane = 0; lane < LANES; lane++)
        result = mix(lanes[lane], result);
    atomic_fetch_add(job->sum, result);
}

/* Counts the chunks of the ranges, and stores them unless `chunks` is NULL. */
static int64_t split_ranges(PyObject *addresses, PyObject *sizes, chunk *chunks) {
    int64_t count = 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(addresses); i++) {
        PyObject *given_size = PyTuple_GetItem(sizes, i);
        size_t size = given_size ? PyLong_AsSize_t(given_size) : 0;
        const unsigned char *data = PyLong_AsVoidPtr(PyTuple_GetItem(addresses, i));
        if (PyErr_Occurred())
            return -1;
        for (size_t at = 0; at < size; at += CHUNK_BYTES, count++)
            if (chunks)
                chunks[count] = (chunk){.data = data + at,
                                        .size = size - at < CHUNK_BYTES ? size - at : CHUNK_BYTES};
    }
    return count;
}

PyObject *checksum_of_ranges(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *addresses, *sizes;
    int threads;
    if (!PyArg_ParseTuple(arguments, "O!O!i", &PyTuple_Type, &addresses, &PyTuple_Type, &sizes,
                          &threads))
        return NULL;
    int64_t count = split_ranges(addresses, sizes, NULL);
    if (count < 0)
        return NULL;
    chunk *chunks = PyMem_Calloc((size_t)count, sizeof *chunks);
    if (!chunks)
        return PyErr_NoMemory();
    split_ranges(addresses, sizes, chunks);
    atomic_uint_least64_t sum = 0;
    thread_pool pool = {.threads = threads < 1 ? 1 : threads > MAX_THREADS ? MAX_THREADS : threads};
    PyThreadState *thread = PyEval_SaveThread();
    thread_pool_start(&pool);
    parallel_for(&pool, count, add_chunk, &(checksum_job){.chunks = chunks, .sum = &sum});
    PyEval_RestoreThread(thread);
    PyMem_Free(chunks);
    return PyLong_FromUnsignedLongLong(sum);
}
