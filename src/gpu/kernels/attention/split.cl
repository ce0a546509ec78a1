/* Attention for a few queries, as in decoding, which takes as long as reading the keys and values
 * does. A work-group takes a chunk of keys at a time, for all the rows that share it. Each thread
 * has eight loads of 16 bytes on their way at once, and keeps them in registers while it goes
 * through the rows, four at a time. The chunks are fixed, so the bits do not depend on the capacity
 * of the cache or on the number of work-groups. Keys and values must each be contiguous. */

#define SPLIT_LOADS 8
#define SPLIT_SLICES 16 /* of a chunk's keys, or of a row's chunks */
/* Four rows have a float4 for each key. The spare two spread the next four rows over the banks. */
#define SPLIT_PITCH (SPLIT_KEYS + 2)
#define QUERY_FOURS 32 /* of each row are in local memory at a time */

/* A work-group's rows, and its present chunk. The keys outside `begin` and `end` are not read. */
typedef struct split_work {
    int first_row, rows;
    int key_start, value_start;
    int chunk_key, begin, end;
} split_work;

/* The 16 bytes of a key or value from element `at` on. What lies outside is zero. */
FUNCTION uint4 load_cached(GLOBAL const char *data, split_work own, int start, int stride, int key,
                           int at, int length, int type) {
    int is_inside = key >= own.begin && key < own.end && at < length;
    return load_vector(data, is_inside ? start + key * stride + at : 0, is_inside ? length - at : 0,
                       type == GPU_FLOAT32 ? 4 : 2);
}

/* The first four elements of a vector, or with `is_second` the others. */
FUNCTION float4 four_of_vector(uint4 x, int is_second, int type) {
    if (type == GPU_FLOAT32)
        return make_float4(float_from_bits(x.x), float_from_bits(x.y), float_from_bits(x.z),
                           float_from_bits(x.w));
    return widen_pairs(is_second ? x.z : x.x, is_second ? x.w : x.y, type);
}

FUNCTION float add_dot_product(float4 a, float4 b, float sum) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

FUNCTION float4 add_four_rows(const float4 *rows, float4 key, float4 sums) {
    return make_float4(add_dot_product(rows[0], key, sums.x), add_dot_product(rows[1], key, sums.y),
                       add_dot_product(rows[2], key, sums.z),
                       add_dot_product(rows[3], key, sums.w));
}

FUNCTION void stage_queries(const attention_arguments *p, GLOBAL const char *queries,
                            split_work own, int depth, LOCAL float4 *staged) {
    const gpu_matrices *q = &p->matrices[1];
    NO_UNROLL
    for (int item = THREAD; item < pieces_of(own.rows, 4) * 4 * QUERY_FOURS; item += GROUP_SIZE) {
        int row = own.first_row + item / QUERY_FOURS, at = depth + item % QUERY_FOURS * 4;
        float4 four = splat(0);
        if (item / QUERY_FOURS < own.rows && at < p->depth)
            four = load_four(queries, place_in(q, row / p->queries, row % p->queries, at),
                             q->column_stride, p->depth - at, q->type);
        staged[item] = four;
    }
}

/* Where the first of this thread's two scores in four rows lies, counted in floats. The scores are
 * for neighbouring keys, and four floats apart. */
FUNCTION int own_scores(int first_row) {
    return first_row * SPLIT_PITCH + THREAD / 4 * 8 + THREAD % 4;
}

/* Writes the dot products of the rows and the chunk's keys. Four threads share two keys. */
FUNCTION void multiply_chunk(const attention_arguments *p, GLOBAL const char *queries,
                             GLOBAL const char *keys, split_work own, LOCAL float4 *passing,
                             LOCAL float *scores) {
    const gpu_matrices *k = &p->matrices[2];
    LOCAL float4 *quarters = passing + SPLIT_ROWS * QUERY_FOURS;
    int fours = k->type == GPU_FLOAT32 ? 1 : 2, quarter = THREAD % 4; /* the fours in a vector */
    NO_UNROLL
    for (int depth = 0; depth < p->depth; depth += 64 * fours) {
        uint4 vectors[SPLIT_LOADS];
        UNROLL
        for (int i = 0; i < SPLIT_LOADS; i++)
            vectors[i] = load_cached(keys, own, own.key_start, k->column_stride,
                                     own.chunk_key + THREAD / 4 + i / 4 * (SPLIT_KEYS / 2),
                                     depth + (i % 4 * 4 + quarter) * 4 * fours, p->depth, k->type);
        stage_queries(p, queries, own, depth, passing);
        BARRIER();
        NO_UNROLL
        for (int row = 0; row < own.rows; row += 4) {
            float4 near = splat(0), far = splat(0);
            UNROLL
            for (int i = 0; i < 4; i++) {
                NO_UNROLL
                for (int j = 0; j < fours && depth + 16 * i * fours < p->depth; j++) {
                    LOCAL const float4 *q =
                        passing + row * QUERY_FOURS + (4 * i + quarter) * fours + j;
                    float4 rows[4] = {q[0], q[QUERY_FOURS], q[2 * QUERY_FOURS], q[3 * QUERY_FOURS]};
                    near = add_four_rows(rows, four_of_vector(vectors[i], j, k->type), near);
                    far = add_four_rows(rows, four_of_vector(vectors[4 + i], j, k->type), far);
                }
            }
            quarters[quarter * SPLIT_PITCH + THREAD / 4] = near;
            quarters[quarter * SPLIT_PITCH + THREAD / 4 + SPLIT_KEYS / 2] = far;
            BARRIER();
            UNROLL
            for (int i = 0; i < 8; i += 4) {
                LOCAL const float *x = (LOCAL const float *)quarters + own_scores(0) + i;
                LOCAL float *score = scores + own_scores(row) + i;
                *score = (depth > 0 ? *score : 0) + (x[0] + x[4 * SPLIT_PITCH]) +
                         (x[8 * SPLIT_PITCH] + x[12 * SPLIT_PITCH]);
            }
            BARRIER();
        }
    }
}

/* Scales this thread's dot products, applies the score operations, and hides what is not seen. */
FUNCTION void finish_scores(const attention_arguments *p, OPERAND_PARAMETERS, split_work own,
                            sample_keys keys, LOCAL float *scores) {
    NO_UNROLL
    for (int first = 0; first < own.rows; first += 4) {
        LOCAL float *pair = scores + own_scores(first);
        int row = own.first_row + first + THREAD % 4, query = row % p->queries;
        int key = own.chunk_key + THREAD / 4 * 2, from = max(first_key(p, keys, query) - key, 0);
        int to = first + THREAD % 4 < own.rows ? min(end_key(p, keys, query) - key, 2) : 0;
        UNROLL
        for (int i = 0; i < 2; i++)
            pair[4 * i] = i >= from && i < to ? pair[4 * i] * p->scale : -INFINITY;
        if (from < to)
            apply_score_ops(p, SAME_OPERANDS, pair, 4, row / p->queries, query, key, from, to);
    }
}

/* Turns the scores into weights, and ends each row's part with its largest score and its total.
 * `parts` is that of the first row. */
FUNCTION void weigh_chunk(const split_arguments *p, split_work own, LOCAL float *scores,
                          LOCAL float *maxima, LOCAL float *totals, GLOBAL float *parts) {
    int row = THREAD % SPLIT_ROWS, slice = THREAD / SPLIT_ROWS;
    int count = row < pieces_of(own.rows, 4) * 4 ? SPLIT_KEYS / SPLIT_SLICES : 0;
    scores += row / 4 * 4 * SPLIT_PITCH + 4 * slice + row % 4;
    float largest = -INFINITY, total = 0;
    for (int i = 0; i < count; i++)
        largest = larger(largest, scores[4 * SPLIT_SLICES * i]);
    maxima[THREAD] = largest;
    BARRIER();
    for (int i = 0; i < SPLIT_SLICES; i++)
        largest = larger(largest, maxima[i * SPLIT_ROWS + row]);
    for (int i = 0; i < count; i++) {
        scores[4 * SPLIT_SLICES * i] = expf(scores[4 * SPLIT_SLICES * i] - softmax_base(largest));
        total += scores[4 * SPLIT_SLICES * i];
    }
    totals[THREAD] = total;
    BARRIER();
    if (THREAD < own.rows) {
        for (int i = 1; i < SPLIT_SLICES; i++)
            total += totals[i * SPLIT_ROWS + row];
        GLOBAL float *end = parts + (row * p->chunks + 1) * p->pitch;
        end[-4] = largest;
        end[-3] = total;
    }
}

/* A thread takes four columns in each pass. A vector of 16-bit values serves two passes, unless the
 * values are so short that two threads can share it. */
FUNCTION int value_passes(const attention_arguments *p) {
    return p->matrices[3].type != GPU_FLOAT32 && p->value_size > SPLIT_COLUMNS ? 2 : 1;
}

FUNCTION void load_values(const attention_arguments *p, GLOBAL const char *values, split_work own,
                          int column, uint4 *vectors) {
    const gpu_matrices *v = &p->matrices[3];
    column += THREAD % 16 * 4 * value_passes(p);
    UNROLL
    for (int i = 0; i < SPLIT_LOADS; i++)
        vectors[i] =
            load_cached(values, own, own.value_start, v->row_stride,
                        own.chunk_key + THREAD / 16 + SPLIT_SLICES * i,
                        v->type == GPU_FLOAT32 ? column : column / 8 * 8, p->value_size, v->type);
}

/* Writes the weighted sums of the loaded values, which start at `column`, to the rows' parts. */
FUNCTION void sum_values(const split_arguments *p, split_work own, int column, const uint4 *vectors,
                         LOCAL const float4 *weights, LOCAL float4 *passing, GLOBAL float *parts) {
    int passes = value_passes(&p->attention), type = p->attention.matrices[3].type;
    NO_UNROLL
    for (int turn = 0; turn < passes * pieces_of(own.rows, 4); turn++) {
        int pass = turn & (passes - 1), block = turn >> (passes - 1);
        float4 sums[4] = {splat(0), splat(0), splat(0), splat(0)};
        UNROLL
        for (int i = 0; i < SPLIT_LOADS; i++) {
            float4 x = four_of_vector(vectors[i], passes == 2 ? pass : THREAD % 2, type);
            float4 weight = weights[block * SPLIT_PITCH + THREAD / 16 + SPLIT_SLICES * i];
            sums[0] = multiply_add(splat(weight.x), x, sums[0]);
            sums[1] = multiply_add(splat(weight.y), x, sums[1]);
            sums[2] = multiply_add(splat(weight.z), x, sums[2]);
            sums[3] = multiply_add(splat(weight.w), x, sums[3]);
        }
        UNROLL
        for (int i = 0; i < 4; i++)
            passing[i * GROUP_SIZE + THREAD] = sums[i];
        BARRIER();
        int row = THREAD / SPLIT_COLUMNS, place = THREAD % SPLIT_COLUMNS;
        LOCAL const float *slices = (LOCAL const float *)(passing + row * GROUP_SIZE) + place;
        float sum = 0;
        for (int i = 0; i < SPLIT_SLICES; i++)
            sum += slices[i * SPLIT_COLUMNS];
        row += 4 * block;
        place = column + (place / 4 * passes + pass) * 4 + place % 4;
        if (row < own.rows && place < p->attention.value_size)
            parts[row * p->chunks * p->pitch + place] = sum;
        BARRIER();
    }
}

/* The work-groups of the first chunks come first, since the later ones may have nothing to do. */
MEDIUM_KERNEL(split_attention, split_arguments) {
    SHARED float4 passing[SPLIT_ROWS * QUERY_FOURS + 4 * SPLIT_PITCH];
    SHARED float4 scores[SPLIT_ROWS / 4 * SPLIT_PITCH];
    SHARED float maxima[GROUP_SIZE], totals[GROUP_SIZE];
    const attention_arguments *a = &p.attention;
    int unit = GROUP % p.units, blocks = pieces_of(p.shared_rows, SPLIT_ROWS);
    int skipped = unit % blocks * SPLIT_ROWS, first_row = unit / blocks * p.shared_rows + skipped;
    int batch = first_row / a->queries;
    sample_keys keys = keys_of(a, POINTER(6), batch);
    split_work own;
    own.first_row = first_row;
    own.rows = min(p.shared_rows - skipped, SPLIT_ROWS);
    own.key_start = place_in(&a->matrices[2], batch, 0, 0);
    own.value_start = place_in(&a->matrices[3], batch, 0, 0);
    own.begin = first_key(a, keys, 0);
    own.end = end_key(a, keys, a->queries - 1);
    NO_UNROLL
    for (int chunk = own.begin / SPLIT_KEYS + GROUP / p.units; chunk * SPLIT_KEYS < own.end;
         chunk += p.splits) {
        own.chunk_key = chunk * SPLIT_KEYS;
        GLOBAL float *parts = (GLOBAL float *)POINTER(0) + (first_row * p.chunks + chunk) * p.pitch;
        multiply_chunk(a, POINTER(1), POINTER(2), own, passing, (LOCAL float *)scores);
        finish_scores(a, OPERANDS, own, keys, (LOCAL float *)scores);
        uint4 vectors[SPLIT_LOADS]; /* these arrive while the weights are made */
        load_values(a, POINTER(3), own, 0, vectors);
        BARRIER();
        weigh_chunk(&p, own, (LOCAL float *)scores, maxima, totals, parts);
        NO_UNROLL
        for (int column = 0; column < a->value_size; column += SPLIT_COLUMNS * value_passes(a)) {
            if (column > 0)
                load_values(a, POINTER(3), own, column, vectors);
            sum_values(&p, own, column, vectors, scores, passing, parts);
        }
    }
}

/* A part of a row's softmax, for four columns. */
typedef struct softmax_part {
    float4 sums;
    float largest, total;
} softmax_part;

FUNCTION void merge_part(softmax_part *whole, float4 sums, float largest, float total) {
    float best = larger(whole->largest, largest), base = softmax_base(best);
    float before = expf(whole->largest - base), added = expf(largest - base);
    whole->sums = multiply_add(splat(added), sums, times(splat(before), whole->sums));
    whole->total = fmaf(added, total, before * whole->total);
    whole->largest = best;
}

/* A work-group takes some columns of one row. Its slices take turns through the chunks, and are
 * then merged in order. */
SMALL_KERNEL(combine_attention, split_arguments) {
    SHARED float4 sums[GROUP_SIZE];
    SHARED float maxima[GROUP_SIZE], totals[GROUP_SIZE];
    const attention_arguments *a = &p.attention;
    int across = pieces_of(a->value_size, SPLIT_COLUMNS), row = GROUP / across;
    int batch = row / a->queries, column = GROUP % across * SPLIT_COLUMNS + THREAD % 16 * 4;
    sample_keys keys = keys_of(a, POINTER(6), batch);
    int end = column < a->value_size ? end_key(a, keys, a->queries - 1) : 0;
    softmax_part own;
    own.sums = splat(0);
    own.largest = THREAD < 16 ? sink_of(a, POINTER(5), batch) : -INFINITY;
    own.total = THREAD < 16 && a->has_sinks;
    int first = first_key(a, keys, 0) / SPLIT_KEYS + THREAD / 16;
    int turns = pieces_of(max(pieces_of(max(end, 0), SPLIT_KEYS) - first, 0), SPLIT_SLICES);
    for (int turn = 0; turn < turns; turn++) {
        /* The sums past the last column were never written, and are not stored either. */
        GLOBAL const float4 *part = (GLOBAL const float4 *)POINTER(1) +
                                    (row * p.chunks + first + turn * SPLIT_SLICES) * (p.pitch / 4);
        float4 last = part[p.pitch / 4 - 1];
        merge_part(&own, part[column / 4], last.x, last.y);
    }
    sums[THREAD] = own.sums;
    maxima[THREAD] = own.largest;
    totals[THREAD] = own.total;
    BARRIER();
    if (THREAD >= 16 || column >= a->value_size)
        return;
    for (int i = THREAD + 16; i < GROUP_SIZE; i += 16)
        merge_part(&own, sums[i], maxima[i], totals[i]);
    store_four(POINTER(0), place_in(&a->matrices[0], batch, row % a->queries, column),
               a->value_size - column, a->matrices[0].type,
               gives_zeros(a, own.total) ? splat(0) : times(own.sums, splat(1 / own.total)));
}
