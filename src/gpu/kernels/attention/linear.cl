/* LinearAttention. The columns of a head's state do not depend on each other, so a work-group takes
 * a few of them through all the tokens. */

#define STATE_ROW(i) ((i)*STATE_SIDE + THREAD / STATE_SIDE)

/* This thread's element of a key, a query or a decay, whose elements are `step` apart. */
FUNCTION float load_by_row(const linear_attention_arguments *p, GLOBAL const char *vectors,
                           int start, int step) {
    return THREAD < p->rows ? load_float(vectors, start + THREAD * step, p->type) : 0;
}

/* Gives every lane the product of its column with the vector. A barrier must come before it. */
FUNCTION float read_state(const float *state, LOCAL const float *vector, LOCAL float *shares) {
    float sum = 0;
    UNROLL
    for (int i = 0; i < STATE_SIDE; i++)
        sum = fmaf(vector[STATE_ROW(i)], state[i], sum);
    shares[THREAD] = sum;
    BARRIER();
    sum = 0;
    for (int lane = 0; lane < STATE_SIDE; lane++)
        sum += shares[lane * STATE_SIDE + THREAD % STATE_SIDE];
    return sum;
}

KERNEL(linear_attention, linear_attention_arguments) {
    SHARED float key[GROUP_SIZE];
    SHARED float query[GROUP_SIZE];
    SHARED float decay[GROUP_SIZE];
    SHARED float shares[GROUP_SIZE];
    int across = pieces_of(p.columns, STATE_SIDE), plane = GROUP / across, head = plane % p.heads;
    int own = GROUP % across * STATE_SIDE + THREAD % STATE_SIDE, column = min(own, p.columns - 1);
    int first = plane * p.rows * p.columns + column;
    float state[STATE_SIDE];
    UNROLL
    for (int i = 0; i < STATE_SIDE; i++)
        state[i] = p.has_past && STATE_ROW(i) < p.rows
                       ? load_float(POINTER(4), first + STATE_ROW(i) * p.columns, p.state_type)
                       : 0;
    NO_UNROLL
    for (int number = 0; number < p.tokens; number++) {
        int token = plane / p.heads * p.tokens + number, slot = token * p.heads + head;
        int by_row = p.decays != p.heads;
        key[THREAD] = load_by_row(&p, POINTER(2), slot * p.rows, 1);
        decay[THREAD] =
            p.decays > 0 ? expf(load_by_row(&p, POINTER(5), by_row ? slot * p.rows : slot, by_row))
                         : 1;
        float update = load_float(POINTER(3), slot * p.columns + column, p.type);
        BARRIER();
        UNROLL
        for (int i = 0; i < STATE_SIDE; i++)
            state[i] *= decay[STATE_ROW(i)];
        /* Every rule takes this product, so that no barrier is in a branch. */
        float known = read_state(state, key, shares);
        if (p.betas > 0)
            update = load_float(POINTER(6), p.betas == 1 ? token : slot, p.type) * (update - known);
        UNROLL
        for (int i = 0; i < STATE_SIDE; i++)
            state[i] = fmaf(key[STATE_ROW(i)], update, state[i]);
        NO_UNROLL
        for (int reader = slot * p.readers; reader < (slot + 1) * p.readers; reader++) {
            query[THREAD] = load_by_row(&p, POINTER(1), reader * p.rows, 1);
            BARRIER();
            float y = p.scale * read_state(state, query, shares);
            if (THREAD < STATE_SIDE && own < p.columns)
                store_float(POINTER(0), reader * p.columns + own, p.type, y);
        }
    }
    NO_UNROLL
    for (int row = STATE_ROW(0); row < p.rows && own < p.columns; row += STATE_SIDE) {
        store_float(POINTER(7), first + row * p.columns, p.state_type, state[0]);
        UNROLL
        for (int i = 1; i < STATE_SIDE; i++)
            state[i - 1] = state[i];
    }
}
