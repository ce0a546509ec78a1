/* Attention with a running softmax, so that the scores never leave local memory. A work-group takes
 * 64 queries and 64 columns of the values, and goes through the keys 64 at a time. Between the two
 * matmuls, four threads share each query. */

#define QUARTER_KEYS (BLOCK_LINES / 4)
#define SCORE(scores, key, query) (((LOCAL float *)(scores))[(key)*4 * PITCH(1) + (query)])

/* Applies the score operations to one query's scores for the keys from `key + from` up to `key +
 * to`. `scores` is that for `key`, and the next ones are `pitch` apart. */
FUNCTION void apply_score_ops(const attention_arguments *p, OPERAND_PARAMETERS, LOCAL float *scores,
                              int pitch, int batch, int query, int key, int from, int to) {
    NO_UNROLL
    for (int t = 0; t < p->score_op_count; t++) {
        const gpu_score_op *score = &p->score_ops[t];
        const gpu_matrices *operand = &p->matrices[max(score->op.operand, 0)];
        const gpu_matrices *condition = &p->matrices[max(score->condition, 0)];
        GLOBAL const char *operands =
            pick_operand(SAME_OPERANDS, score->op.operand - FIRST_OPERAND);
        GLOBAL const char *conditions =
            pick_operand(SAME_OPERANDS, score->condition - FIRST_OPERAND);
        int operand_start = place_in(operand, batch, query, 0);
        int condition_start = place_in(condition, batch, query, 0);
        NO_UNROLL
        for (int i = from; i < to; i++) {
            float x = scores[i * pitch], y = score->op.alpha;
            if (score->op.operand >= 0)
                y = load_float(operands, operand_start + (key + i) * operand->column_stride,
                               operand->type);
            if (score->condition < 0)
                x = apply_op(&score->op, x, y);
            else if ((conditions[condition_start + (key + i) * condition->column_stride] != 0) !=
                     score->keeps_if)
                x = y;
            scores[i * pitch] = x;
        }
    }
}

/* Writes the scaled dot products of the work-group's queries and one block of keys to `scores`. */
FUNCTION void score_block(const attention_arguments *p, GLOBAL const char *queries,
                          strided_lines query_lines, GLOBAL const char *keys,
                          strided_lines key_lines, LOCAL float4 *tiles, LOCAL float4 *scores) {
    LOCAL float4 *query_tile = tiles + TILE_DEPTH * PITCH(1);
    float4 sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    NO_UNROLL
    for (int depth = 0; depth < p->depth; depth += TILE_DEPTH) {
        put_in_tile(tiles, 1, 0, key_lines.depth_stride == 1,
                    fetch_lines(keys, key_lines, 0, depth, p->depth, p->matrices[2].type));
        put_in_tile(query_tile, 1, 0, query_lines.depth_stride == 1,
                    fetch_lines(queries, query_lines, 0, depth, p->depth, p->matrices[1].type));
        BARRIER();
        multiply_tiles(tiles, query_tile, 1, sums);
        BARRIER();
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        scores[(THREAD_ROW * 4 + i) * PITCH(1) + THREAD_COLUMN] = times(sums[i], splat(p->scale));
}

KERNEL(attention, attention_arguments) {
    SHARED float4 tiles[2 * TILE_DEPTH * PITCH(1)];
    SHARED float4 scores[BLOCK_LINES * PITCH(1)];
    SHARED float quarters[4][BLOCK_LINES];
    SHARED float corrections[BLOCK_LINES];
    int across = pieces_of(p.value_size, BLOCK_LINES), down = pieces_of(p.queries, BLOCK_LINES);
    int column = GROUP % across * BLOCK_LINES, row = GROUP / across % down * BLOCK_LINES;
    int batch = GROUP / across / down, own = THREAD % BLOCK_LINES, quarter = THREAD / BLOCK_LINES;
    const gpu_matrices *q = &p.matrices[1], *k = &p.matrices[2], *v = &p.matrices[3];
    strided_lines query_lines = {place_in(q, batch, row, 0), p.queries - row, q->row_stride,
                                 q->column_stride};
    strided_lines value_lines = {place_in(v, batch, 0, column), p.value_size - column,
                                 v->column_stride, v->row_stride};
    sample_keys keys = keys_of(&p, POINTER(6), batch);
    int end = end_key(&p, keys, row + BLOCK_LINES - 1), own_first = first_key(&p, keys, row + own);
    int own_end = row + own < p.queries ? end_key(&p, keys, row + own) : 0;

    float largest = sink_of(&p, POINTER(5), batch), total = quarter == 0 && p.has_sinks;
    float4 sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    NO_UNROLL
    for (int key = first_key(&p, keys, row); key < end; key += BLOCK_LINES) {
        strided_lines key_lines = {place_in(k, batch, 0, key), end - key, k->column_stride,
                                   k->row_stride};
        score_block(&p, POINTER(1), query_lines, POINTER(2), key_lines, tiles, scores);
        BARRIER();

        int first = quarter * QUARTER_KEYS, from = max(own_first - key, first);
        int to = min(own_end - key, first + QUARTER_KEYS);
        if (from < to)
            apply_score_ops(&p, OPERANDS, &SCORE(scores, 0, own), 4 * PITCH(1), batch, row + own,
                            key, from, to);
        float best = largest;
        for (int i = from; i < to; i++)
            best = larger(best, SCORE(scores, i, own));
        quarters[quarter][own] = best;
        BARRIER();

        best = larger(larger(quarters[0][own], quarters[1][own]),
                      larger(quarters[2][own], quarters[3][own]));
        float base = softmax_base(best), correction = expf(largest - base);
        largest = best;
        total *= correction;
        for (int i = first; i < first + QUARTER_KEYS; i++) {
            float weight = i >= from && i < to ? expf(SCORE(scores, i, own) - base) : 0;
            SCORE(scores, i, own) = weight;
            total += weight;
        }
        if (quarter == 0)
            corrections[own] = correction;
        BARRIER();

        UNROLL
        for (int i = 0; i < 4; i++)
            sums[i] = times(sums[i], splat(corrections[THREAD_ROW * 4 + i]));
        NO_UNROLL
        for (int depth = 0; depth < BLOCK_LINES; depth += TILE_DEPTH) {
            put_in_tile(tiles, 1, 0, value_lines.depth_stride == 1,
                        fetch_lines(POINTER(3), value_lines, 0, key + depth, end, v->type));
            BARRIER();
            multiply_tiles(scores + depth * PITCH(1), tiles, 1, sums);
            BARRIER();
        }
    }

    quarters[quarter][own] = total;
    BARRIER();
    column += THREAD_COLUMN * 4;
    NO_UNROLL
    for (int i = THREAD_ROW * 4; i < THREAD_ROW * 4 + 4; i++) {
        total = quarters[0][i] + quarters[1][i] + quarters[2][i] + quarters[3][i];
        if (row + i < p.queries && column < p.value_size)
            store_four(POINTER(0), place_in(&p.matrices[0], batch, row + i, column),
                       p.value_size - column, p.matrices[0].type,
                       gives_zeros(&p, total) ? splat(0) : times(sums[0], splat(1 / total)));
        shift_down(sums, 4, 1);
    }
}
