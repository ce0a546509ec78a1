// Runs a thread block as fibres. Each warp runs as far as it can before the next one starts, and
// the order changes at every barrier, so a missing barrier gives a wrong answer.
#include "fibres.h"
#include "stand_in.h"
#include "system.h"

#include <algorithm>
#include <cstring>

coordinate threadIdx, blockIdx;

namespace {

enum state {
    READY,
    AT_BARRIER,
    AT_INSTRUCTION,
    DONE
};

struct fibre {
    state now;
    long long barriers;
    warp_instruction *instruction;
};

fibre fibres[MOST_THREADS];
void *operands_of[MOST_THREADS];
const size_t GUARD_BYTES = 1024;
alignas(128) char shared_memory[(227 << 10) + GUARD_BYTES];
const std::function<void()> *kernel_body;

void pause(state why) {
    fibres[threadIdx.x].now = why;
    pause_fibre(threadIdx.x);
}

void fibre_main() {
    for (;;) {
        (*kernel_body)();
        pause(DONE);
    }
}

void resume(unsigned thread) {
    threadIdx.x = thread;
    resume_fibre(thread, fibre_main);
}

// False if the lanes part ways at an instruction that needs them all.
bool run_warp(unsigned first, bool is_reversed) {
    for (;;) {
        int arrived = 0, waiting = 0;
        for (unsigned i = 0; i < WARP_SIZE; i++)
            if (unsigned thread = first + (is_reversed ? WARP_SIZE - 1 - i : i);
                fibres[thread].now == READY)
                resume(thread);
        for (fibre *lane = &fibres[first]; lane < &fibres[first + WARP_SIZE]; lane++) {
            if (lane->now != AT_INSTRUCTION)
                continue;
            lane->now = READY;
            waiting++;
            arrived += lane->instruction == fibres[first].instruction;
        }
        if (arrived < WARP_SIZE)
            return waiting == 0;
        fibres[first].instruction(&operands_of[first]);
    }
}

// Returns what went wrong, or nullptr.
const char *run_group(unsigned threads, bool is_reversed) {
    for (unsigned thread = 0; thread < threads; thread++) {
        fibres[thread].now = READY;
        fibres[thread].barriers = 0;
    }
    for (;; is_reversed = !is_reversed) {
        for (unsigned first = 0; first < threads; first += WARP_SIZE)
            if (!run_warp(is_reversed ? threads - WARP_SIZE - first : first, is_reversed))
                return "only some lanes reached a warp's instruction";
        unsigned waiting = 0;
        for (unsigned thread = 0; thread < threads; thread++)
            if (fibres[thread].now == AT_BARRIER) {
                fibres[thread].now = READY;
                waiting++;
            }
        if (waiting < threads)
            return waiting ? "only some threads reached a barrier" : nullptr;
    }
}

const char *run_checked(unsigned threads, unsigned shared_bytes) {
    memset(shared_memory, 0xff, shared_bytes + GUARD_BYTES);
    const char *mistake = run_group(threads, blockIdx.x % 2), *guard = shared_memory + shared_bytes;
    for (unsigned thread = 0; thread < threads; thread++)
        if (forget_copies(thread) && !mistake)
            mistake = "a thread ended before it waited for its cp.async";
    if (!mistake && std::count(guard, guard + GUARD_BYTES, char(0xff)) != GUARD_BYTES)
        mistake = "a write past the end of dynamic shared memory";
    return mistake;
}

} // namespace

uint4 *dynamic_shared_memory() {
    return reinterpret_cast<uint4 *>(shared_memory);
}

// Each thread passes straight through its barrier number "skipped barrier", counted from 1.
void __syncthreads() {
    static const long long &skipped = variable("skipped barrier");
    if (++fibres[threadIdx.x].barriers != skipped)
        pause(AT_BARRIER);
}

void run_as_warp(warp_instruction *instruction, void *operands) {
    fibres[threadIdx.x].instruction = instruction;
    operands_of[threadIdx.x] = operands;
    pause(AT_INSTRUCTION);
}

CUresult run_groups(unsigned groups, unsigned threads, unsigned shared_bytes,
                    const std::function<void()> &body) {
    kernel_body = &body;
    bool is_reversed = variable("blocks reversed");
    for (unsigned group = 0; group < groups; group++) {
        blockIdx.x = is_reversed ? groups - 1 - group : group;
        if (const char *mistake = run_checked(threads, shared_bytes)) {
            abandon_fibres();
            return violation(CUDA_ERROR_LAUNCH_FAILED, mistake);
        }
    }
    return CUDA_SUCCESS;
}
