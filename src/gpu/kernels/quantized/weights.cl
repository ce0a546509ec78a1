/* Widens packed weights. See gpu_weights. */

/* A chunk holds 2 to this power weights. */
FUNCTION int chunk_shift(int type) {
    return type == GPU_UINT4 ? 5 : 4;
}

/* Where a column's first chunk lies. */
FUNCTION GLOBAL const char *column_in(const gpu_weights *w, GLOBAL const char *packed, int column) {
    return packed + (wide)(column / PANEL_COLUMNS) * w->panel_bytes +
           column % PANEL_COLUMNS * CHUNK_BYTES;
}

FUNCTION uint4 load_chunk(GLOBAL const char *start, int chunk) {
    return ((GLOBAL const uint4 *)start)[chunk * PANEL_COLUMNS];
}

/* A block's scale and zero point as they are stored, so that nothing waits for their loads yet. */
typedef struct block_factors {
    unsigned scale, zero;
} block_factors;

/* Those of the weight at this depth. `start` is from column_in. */
FUNCTION block_factors factors_at(const gpu_weights *w, GLOBAL const char *start, int column,
                                  int depth) {
    GLOBAL const char *panel = start - column % PANEL_COLUMNS * CHUNK_BYTES;
    int at = (depth >> w->block_shift) * PANEL_COLUMNS + column % PANEL_COLUMNS;
    block_factors own = {0, 0};
    if (w->scale_type == GPU_FLOAT32)
        own.scale = ((GLOBAL const unsigned *)(panel + w->scales_at))[at];
    else
        own.scale = ((GLOBAL const unsigned short *)(panel + w->scales_at))[at];
    if (w->zero_size == 1)
        own.zero = ((GLOBAL const unsigned char *)(panel + w->zeros_at))[at];
    if (w->zero_size == 4)
        own.zero = ((GLOBAL const unsigned *)(panel + w->zeros_at))[at];
    return own;
}

FUNCTION float scale_of(const gpu_weights *w, block_factors block) {
    return w->scale_type == GPU_FLOAT16
               ? from_half(block.scale)
               : float_from_bits(block.scale << (w->scale_type == GPU_BFLOAT16 ? 16 : 0));
}

FUNCTION float zero_point_of(const gpu_weights *w, block_factors block) {
    return w->zero_size == 0   ? w->zero
           : w->zero_size == 1 ? (float)block.zero
                               : float_from_bits(block.zero);
}

/* Under an exponent at which its lowest bit is worth 1, a code needs no shift and no conversion. */
FUNCTION float widen_nibble(unsigned bits, int i, float whole_zero) {
    float base = (float)(1 << (23 - 4 * i));
    return float_from_bits(float_bits(base) | (bits & 15U << 4 * i)) - (base + whole_zero);
}

/* The four codes in the low bits, less their zero point. */
FUNCTION float4 widen_codes(const gpu_weights *w, int type, unsigned bits, float zero) {
    if (type != GPU_UINT4)
        return offset_by(widen_bytes(bits, type), -zero);
    float whole = w->zero_size == 4 ? 0 : zero;
    float4 x = make_float4(widen_nibble(bits, 0, whole), widen_nibble(bits, 1, whole),
                           widen_nibble(bits, 2, whole), widen_nibble(bits, 3, whole));
    return w->zero_size == 4 ? offset_by(x, -zero) : x;
}

/* The bits whose lowest are codes 4 i to 4 i + 3 of the chunk. */
FUNCTION unsigned codes_in_chunk(uint4 chunk, int type, int i) {
    int word = type == GPU_UINT4 ? i / 2 : i;
    unsigned bits = word == 0 ? chunk.x : word == 1 ? chunk.y : word == 2 ? chunk.z : chunk.w;
    return type == GPU_UINT4 ? bits >> i % 2 * 16 : bits;
}

/* Where the word that holds the column's code at this depth lies. */
FUNCTION GLOBAL const unsigned *word_at(const gpu_weights *w, GLOBAL const char *start, int depth) {
    int shift = chunk_shift(w->type);
    return (GLOBAL const unsigned *)(start + (depth >> shift) * PANEL_COLUMNS * CHUNK_BYTES) +
           (depth >> (shift - 2) & 3);
}

/* The four weights whose codes are in the low bits. */
FUNCTION float4 widen_weights(const gpu_weights *w, unsigned bits, block_factors block) {
    return times(widen_codes(w, w->type, bits, zero_point_of(w, block)), splat(scale_of(w, block)));
}

/* Four weights of a column, from a depth that is a multiple of four. */
FUNCTION float4 fetch_weights(const gpu_weights *w, GLOBAL const char *packed, int column,
                              int depth) {
    GLOBAL const char *start = column_in(w, packed, column);
    return widen_weights(w, *word_at(w, start, depth) >> (w->type == GPU_UINT4 ? depth % 8 * 4 : 0),
                         factors_at(w, start, column, depth));
}
