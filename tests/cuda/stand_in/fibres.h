// What a kernel sees of the threads around it.
#ifndef STAND_IN_FIBRES_H
#define STAND_IN_FIBRES_H

#include <vector_types.h>

struct coordinate {
    unsigned x;
};

extern coordinate threadIdx, blockIdx;

const int WARP_SIZE = 32, MOST_THREADS = 512;

// It starts as NaN in each thread block, and a write past its end fails the launch.
uint4 *dynamic_shared_memory();

void __syncthreads();

// Waits for all lanes of the warp to get here. `instruction` then runs once, on what each gave.
using warp_instruction = void(void *const lanes[WARP_SIZE]);
void run_as_warp(warp_instruction *instruction, void *operands);

// instructions.cpp: drops the copies that the thread has not waited for, and says if it had any.
bool forget_copies(unsigned thread);

#endif
