// The instructions of instructions.cuh, from the PTX manual. In its fragment tables, a lane's place
// is its group, lane / 4, and its number within that, lane % 4.
#include "device_code.h"
#include "stand_in.h"

#include "gpu/kernels/arguments.h"

#include <deque>
#include <type_traits>
#include <vector>

namespace {

void require(int architecture, const char *instruction) {
    static const long long &capability = variable("capability");
    if (capability < architecture && threadIdx.x == 0)
        violation(CUDA_ERROR_ILLEGAL_INSTRUCTION, std::string(instruction) + " on too old a card");
}

template <typename sum> struct mma_operands {
    sum *c;
    const unsigned *a, *b;
};

// Element `i` of a fragment.
template <int type> auto element(const unsigned *registers, int i) {
    if constexpr (type == GPU_FLOAT16) {
        static const std::vector<float> halves = [] {
            std::vector<float> all(1 << 16);
            for (size_t bits = 0; bits < all.size(); bits++)
                all[bits] = __half2float(__half_raw{uint16_t(bits)});
            return all;
        }();
        return halves[uint16_t(registers[i / 2] >> (i % 2 * 16))];
    } else if constexpr (type == GPU_BFLOAT16) {
        return __uint_as_float(registers[i / 2] >> (i % 2 * 16) << 16);
    } else {
        using byte = std::conditional_t<type == GPU_INT8, int8_t, uint8_t>;
        return int(byte(registers[i / 4] >> (i % 4 * 8)));
    }
}

// In all the tables, a register holds neighbours along the depth, and a group's four lanes hold 16
// bytes of it. A's registers go down by 8 rows before they go along by those 16 bytes.
template <int rows, int depth, int a_type, int b_type> void mma(void *const lanes[WARP_SIZE]) {
    using sum = decltype(element<a_type>(nullptr, 0));
    const int run = std::is_integral_v<sum> ? 4 : 2, down = rows / 8;
    sum a[rows][depth], b[depth][8], c[rows][8] = {};
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const auto *own = static_cast<const mma_operands<sum> *>(lanes[lane]);
        int group = lane / 4, first = lane % 4 * run;
        for (int i = 0; i < rows * depth / WARP_SIZE; i++)
            a[group + i / run % down * 8][i / run / down * 4 * run + first + i % run] =
                element<a_type>(own->a, i);
        for (int i = 0; i < depth * 8 / WARP_SIZE; i++)
            b[i / run * 4 * run + first + i % run][group] = element<b_type>(own->b, i);
    }
    for (int row = 0; row < rows; row++)
        for (int k = 0; k < depth; k++)
            for (int column = 0; column < 8; column++)
                c[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < WARP_SIZE; lane++)
        for (int i = 0; i < 2 * down; i++)
            static_cast<mma_operands<sum> *>(lanes[lane])->c[i] +=
                c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
    static long long &count = variable(std::is_integral_v<sum> ? "mma:integer" : "mma:float");
    count += rows * 8 * depth;
}

struct load_operands {
    unsigned *x;
    const uint4 *row;
};

// A matrix loads in one pass if its eight rows fall in different banks. "bank conflicts" counts
// the passes beyond that.
template <bool transposes> void ldmatrix(void *const lanes[WARP_SIZE]) {
    static long long &conflicts = variable("bank conflicts");
    for (int matrix = 0; matrix < 4; matrix++) {
        uint16_t at[8][8];
        int in_banks[8] = {};
        for (int row = 0; row < 8; row++) {
            const uint4 *given = static_cast<const load_operands *>(lanes[8 * matrix + row])->row;
            memcpy(at[row], given, sizeof at[row]);
            in_banks[uintptr_t(given) / 16 % 8]++;
        }
        conflicts += *std::max_element(in_banks, in_banks + 8) - 1;
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            int group = lane / 4, pair = lane % 4 * 2;
            static_cast<load_operands *>(lanes[lane])->x[matrix] =
                transposes ? at[pair][group] | unsigned(at[pair + 1][group]) << 16
                           : at[group][pair] | unsigned(at[group][pair + 1]) << 16;
        }
    }
}

struct shuffle_operands {
    float given, taken;
    int lane_mask;
};

void shuffle(void *const lanes[WARP_SIZE]) {
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        auto *own = static_cast<shuffle_operands *>(lanes[lane]);
        own->taken = static_cast<shuffle_operands *>(lanes[lane ^ own->lane_mask])->given;
    }
}

struct pending_copy {
    uint4 *to, bytes;
    long long commit;
};

struct copy_queue {
    std::deque<pending_copy> copies;
    long long commits;
} queues[MOST_THREADS];

} // namespace

float __shfl_xor_sync(unsigned mask, float x, int lane_mask) {
    if (mask != ~0U)
        violation(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the stand-in shuffles only whole warps");
    shuffle_operands operands = {x, 0, lane_mask % WARP_SIZE};
    run_as_warp(shuffle, &operands);
    return operands.taken;
}

unsigned atomicInc(unsigned *place, unsigned limit) {
    variable("atomicInc")++;
    return std::exchange(*place, *place >= limit ? 0 : *place + 1);
}

void __syncwarp() {
    run_as_warp([](void *const *) {}, nullptr);
}

void load_matrices(unsigned (&x)[4], const uint4 *row, bool transposes) {
    if (uintptr_t(row) % 16 != 0)
        violation(CUDA_ERROR_MISALIGNED_ADDRESS, "ldmatrix needs rows aligned to 16 bytes");
    load_operands operands = {x, row};
    run_as_warp(transposes ? ldmatrix<true> : ldmatrix<false>, &operands);
}

void mma_m16n8k8(float (&sums)[4], unsigned a_top, unsigned a_bottom, unsigned b) {
    unsigned a[] = {a_top, a_bottom};
    mma_operands<float> operands = {sums, a, &b};
    run_as_warp(mma<16, 8, GPU_FLOAT16, GPU_FLOAT16>, &operands);
}

void mma_m8n8k16(int a_type, int &left, int &right, unsigned a, unsigned b) {
    int sums[] = {left, right};
    mma_operands<int> operands = {sums, &a, &b};
    run_as_warp(a_type == GPU_INT8 ? mma<8, 16, GPU_INT8, GPU_INT8>
                                   : mma<8, 16, GPU_UINT8, GPU_INT8>,
                &operands);
    left = sums[0];
    right = sums[1];
}

void mma_m16n8k16(int type, float (&sums)[4], const unsigned (&a)[4], unsigned b_first,
                  unsigned b_second) {
    require(80, "mma.m16n8k16");
    unsigned b[] = {b_first, b_second};
    mma_operands<float> operands = {sums, a, b};
    run_as_warp(type == GPU_FLOAT16 ? mma<16, 16, GPU_FLOAT16, GPU_FLOAT16>
                                    : mma<16, 16, GPU_BFLOAT16, GPU_BFLOAT16>,
                &operands);
}

void mma_m16n8k32(int a_type, int (&sums)[4], const unsigned (&a)[4], unsigned b_first,
                  unsigned b_second) {
    require(80, "mma.m16n8k32");
    unsigned b[] = {b_first, b_second};
    mma_operands<int> operands = {sums, a, b};
    run_as_warp(a_type == GPU_INT8 ? mma<16, 32, GPU_INT8, GPU_INT8>
                                   : mma<16, 32, GPU_UINT8, GPU_INT8>,
                &operands);
}

// The copy may land at any time between its start and its wait. So its target holds NaN for all of
// that time, which spoils a read that comes too early and one of the old contents alike.
void copy_async(uint4 *to, const void *from, int size) {
    require(80, "cp.async");
    if (uintptr_t(to) % 16 != 0 || uintptr_t(from) % 16 != 0 || size < 0 || size > 16) {
        violation(CUDA_ERROR_MISALIGNED_ADDRESS, "cp.async needs up to 16 aligned bytes");
        return;
    }
    copy_queue &own = queues[threadIdx.x];
    own.copies.push_back({to, {}, own.commits});
    memcpy(&own.copies.back().bytes, from, size_t(size));
    *to = {~0U, ~0U, ~0U, ~0U};
}

void commit_copies() {
    queues[threadIdx.x].commits++;
}

// With "lazy waits", a wait for some of the commits leaves that many more of them pending.
void finish_copies(size_t pending) {
    static const long long &laziness = variable("lazy waits");
    pending += pending > 0 ? size_t(laziness) : 0;
    auto &[copies, commits] = queues[threadIdx.x];
    for (; !copies.empty() && copies.front().commit < commits - (long long)pending;
         copies.pop_front())
        *copies.front().to = copies.front().bytes;
}

bool forget_copies(unsigned thread) {
    bool had_some = !queues[thread].copies.empty();
    queues[thread].copies.clear();
    return had_some;
}
