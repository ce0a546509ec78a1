/* A cost model for cutting a step's work into pieces for many threads. With a few threads, any
 * dozen pieces even out. With 32, a count just above a multiple of 32 wastes a whole round. */
#ifndef CPU_SHARING_H
#define CPU_SHARING_H

#include "base/checked.h"

/* From this many threads on, steps search for their best split. */
#define MANY_THREADS 3

/* The time of a parallel loop over `count` pieces, in the unit of `cost`, which is that of the
 * largest. The last piece is taken to end a little late, which favours smaller ones. */
static inline double loop_time(int64_t count, double cost, int threads) {
    return ((double)divide_up(count, threads) + 0.125) * cost;
}

#endif
