/* One time step of RNN, GRU or LSTM. The lanes of a hidden unit share its products with the state,
 * and the first lane then computes the gates. A float4 holds one number for each gate. */

FUNCTION float activate(const gpu_activation *function, float x, float clip) {
    x = clamp_to(x, -clip, clip);
    if (function->is_tanh)
        return tanhf(x);
    if (function->is_sigmoid)
        return 1 / (1 + expf(-x));
    return clamp_to(fmaf(x, function->alpha, function->beta), 0, function->high);
}

/* Updates the cell, and gives the hidden state. The gates are input, output, forget and cell. */
FUNCTION float advance_lstm(const recurrent_arguments *p, const gpu_activation *functions,
                            float4 sums, float4 peepholes, float *cell) {
    float before = p->has_peepholes ? *cell : 0;
    float admit = activate(functions, fmaf(peepholes.x, before, sums.x), p->clip);
    float keep = p->couples_gates ? 1 - admit
                                  : activate(functions, fmaf(peepholes.z, before, sums.z), p->clip);
    *cell = keep * *cell + admit * activate(functions + 1, sums.w, p->clip);
    float after = p->has_peepholes ? *cell : 0;
    return activate(functions, fmaf(peepholes.y, after, sums.y), p->clip) *
           activate(functions + 2, *cell, INFINITY);
}

/* Gives the hidden state. The gates are update, reset and hidden. */
FUNCTION float advance_gru(const recurrent_arguments *p, const gpu_activation *functions,
                           float4 from_input, float4 from_state, float hidden) {
    float reset = activate(functions, from_input.y + from_state.y, p->clip);
    if (p->cell == CELL_GRU_RESET)
        return reset * hidden;
    float update = activate(functions, from_input.x + from_state.x, p->clip);
    float recalled = p->cell == CELL_GRU ? reset * from_state.z : from_state.z;
    return (1 - update) * activate(functions + 1, from_input.z + recalled, p->clip) +
           update * hidden;
}

/* Gives the sample's number of steps. A length out of range is recorded, and counts as 0. */
FUNCTION int sample_length(const recurrent_arguments *p, GLOBAL const char *lengths,
                           GLOBAL char *fault, int sample) {
    int length = p->has_lengths ? ((GLOBAL const int *)lengths)[sample] : p->steps;
    if (length >= 0 && length <= p->steps)
        return length;
    record_fault(fault, length, p->steps);
    return 0;
}

KERNEL(recurrent, recurrent_arguments) {
    SHARED float found[GROUP_SIZE];
    row_share own = share_of_thread(&p.rows);
    int size = p.rows.length, type = p.rows.type;
    int unit = own.row % size, sequence = own.row / size;
    int direction = p.is_batch_first ? sequence % p.directions : sequence / p.batch;
    int sample = p.is_batch_first ? sequence / p.directions : sequence % p.batch;
    int first_gate = direction * p.gates * size + unit;
    float4 from_state = splat(0);
    NO_UNROLL
    for (int gate = 0; gate < p.gates; gate++) {
        int state = (p.cell == CELL_GRU_AFTER_RESET && gate == 2 ? p.extra : p.hidden) + own.row;
        float sum = 0;
        FOR_EACH_FOUR(at, p.rows, own) {
            float4 weights = load_four(POINTER(2), (first_gate + gate * size) * size + at, 1,
                                       size - at, p.weight_type);
            float4 x = load_four(POINTER(6), state - unit + at, 1, p.has_hidden ? size - at : 0, 0);
            sum += combine_four(REDUCE_SUM, times(weights, x), 4);
        }
        sum = combine_lanes(found, &p.rows, own, REDUCE_SUM, sum);
        from_state = make_float4(gate == 0 ? sum : from_state.x, gate == 1 ? sum : from_state.y,
                                 gate == 2 ? sum : from_state.z, gate == 3 ? sum : from_state.w);
    }
    if (own.lane != 0 || own.length == 0)
        return;

    GLOBAL float *states = (GLOBAL float *)POINTER(6) + own.row;
    int length = sample_length(&p, POINTER(4), POINTER(7), sample), is_active = p.step < length;
    int time = is_active && (p.is_reversed || direction == 1) ? length - 1 - p.step : p.step;
    int row = p.is_batch_first ? sample * p.steps + time : time * p.batch + sample;
    float hidden = p.has_hidden && length > 0 ? states[p.hidden] : 0;
    float cell = p.cell == CELL_LSTM && p.has_extra && length > 0 ? states[p.extra] : 0;
    if (is_active) {
        int width = p.gates * size, biases = p.has_bias ? p.gates : 0;
        int bias = first_gate + direction * width;
        float4 from_input = plus(
            load_four(POINTER(1), row * p.directions * width + first_gate, size, p.gates, type),
            load_four(POINTER(3), bias, size, biases, type));
        from_state = plus(from_state, load_four(POINTER(3), bias + width, size, biases, type));
        const gpu_activation *functions = p.functions[direction];
        if (p.cell == CELL_RNN)
            hidden = activate(functions, from_input.x + from_state.x, p.clip);
        else if (p.cell == CELL_LSTM)
            hidden = advance_lstm(&p, functions, plus(from_input, from_state),
                                  load_four(POINTER(5), direction * 3 * size + unit, size,
                                            p.has_peepholes ? 3 : 0, type),
                                  &cell);
        else
            hidden = advance_gru(&p, functions, from_input, from_state, hidden);
    }
    if (p.cell == CELL_GRU_RESET) {
        states[p.extra] = hidden;
        return;
    }
    states[p.next_hidden] = hidden;
    if (p.cell == CELL_LSTM)
        states[p.extra] = cell;
    store_float(POINTER(0),
                p.is_batch_first ? (row * p.directions + direction) * size + unit
                                 : time * p.rows.space.count + own.row,
                type, is_active ? hidden : 0);
}
