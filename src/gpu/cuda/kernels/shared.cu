/* The kernels that OpenCL shares, and the pass that follows a library's matmul. */
#include <cuda_fp16.h>

#include "gpu/kernels/kernels.cl"

/* The epilogue of a matmul that a library has computed. */
KERNEL(epilogue_in_place, parts_arguments) {
    int across = pieces_of(p.columns, 4), row = ITEM / across, column = ITEM % across * 4;
    if (row >= p.rows)
        return;
    int at = row * p.columns + column, count = p.columns - column;
    float4 x = load_four(POINTER(0), at, 1, count, p.type);
    /* The library may have overflowed, and an activation could hide that. */
    const gpu_epilogue_op *last = &p.epilogue.ops[p.epilogue.count - 1];
    if (last->code == EPILOGUE_CHECK_RANGE) {
        check_range(pick_operand(OPERANDS, last->operand), count, x);
        if (p.epilogue.count == 1)
            return;
    }
    store_four(POINTER(0), at, count, p.type,
               epilogue_four(&p.epilogue, OPERANDS, row, column, count, x));
}
