/* The plain matmul behind MatMul, Gemm, their quantised forms and Conv. It widens one tile at a
 * time, so weights are never copied whole, and sums in float64 or in wrapping 64-bit integers. */
#ifndef OPS_LINEAR_MULTIPLY_H
#define OPS_LINEAR_MULTIPLY_H

#include "ops/core/op.h"

#define TILE_SIZE 64
/* The padding keeps the elements of a column from sharing a few sets of the cache. */
#define TILE_PITCH (TILE_SIZE + 8)

/* `rows` by `columns` elements of matrix number `batch`, from `row` and `column` on. */
typedef struct tile {
    int64_t batch, row, column, rows, columns;
    union {
        double reals[TILE_SIZE][TILE_PITCH];
        int64_t integers[TILE_SIZE][TILE_PITCH];
    };
} tile;

typedef struct tiled_matmul tiled_matmul;

/* For each batch, [rows, depth] times [depth, columns]. The callbacks run on any thread. */
struct tiled_matmul {
    const op_call *call;
    const void *context;
    bool holds_reals; /* even if the result is of integers */
    int64_t batches, rows, depth, columns;
    void (*load_left)(const tiled_matmul *job, tile *part);
    void (*load_right)(const tiled_matmul *job, tile *part);
    void (*store)(const tiled_matmul *job, tile *sums);
};

/* Tiles hold integers if the call's first output does, unless `holds_reals` is set. */
sard_status matmul_run(const tiled_matmul *job);

/* Fills a tile from the matrix at element `offset` of `source`, whose stored rows are `pitch`
 * elements apart. With `transposed`, those are the matrix's columns. */
void tile_load(tile *part, const tensor *source, int64_t offset, int64_t pitch, bool transposed);

/* A `store` into the call's first output, taken as [batches, rows, columns]. */
void matmul_store(const tiled_matmul *job, tile *sums);

#endif
