/* The kernels that write a key-value cache. */

/* One token's vector in one head. */
typedef struct head_vector {
    GLOBAL const char *data, *weights;
    int start;
    float factor; /* the reciprocal of its root mean square, if it is normalised */
} head_vector;

FUNCTION float normalizing_factor(const heads_arguments *p, const heads_job *job, head_vector x) {
    int step = job->from.strides[3];
    float4 squares = splat(0);
    NO_UNROLL
    for (int at = 0; at < job->size; at += 4) {
        float4 four = load_four(x.data, x.start + at * step, step, job->size - at, job->from.type);
        squares = multiply_add(four, four, squares);
    }
    return 1 / sqrtf(((squares.x + squares.y) + (squares.z + squares.w)) / job->size + p->epsilon);
}

FUNCTION float head_element(const heads_arguments *p, const heads_job *job, head_vector x, int at) {
    float element = load_float(x.data, x.start + at * job->from.strides[3], job->from.type);
    return job->is_normalized ? element * x.factor * load_float(x.weights, at, p->weight_type)
                              : element;
}

/* `angles` is the token's cosines and then its sines. An element past the end repeats the last. */
FUNCTION float encode_element(const heads_arguments *p, const heads_job *job, head_vector x,
                              GLOBAL const float *angles, int at) {
    at = min(at, job->size - 1);
    float own = head_element(p, job, x, at);
    if (!job->turns || at >= 2 * p->pairs)
        return own;
    int is_second = p->is_interleaved ? at % 2 : at >= p->pairs;
    int pair = p->is_interleaved ? at / 2 : at - is_second * p->pairs;
    int distance = p->is_interleaved ? 1 : p->pairs;
    float other = head_element(p, job, x, is_second ? at - distance : at + distance);
    return angles[pair] * own + angles[p->pairs + pair] * (is_second ? other : -other);
}

/* Encodes the queries and the new keys, and stores the new keys and values in the cache. It also
 * computes RotaryEmbedding, as the encoding of queries alone. A thread takes four elements. */
SMALL_KERNEL(store_heads, heads_arguments) {
    int number = 0, item = ITEM;
    for (; number < HEADS_JOBS - 1 && item >= p.jobs[number].groups * GROUP_SIZE; number++)
        item -= p.jobs[number].groups * GROUP_SIZE;
    const heads_job *job = &p.jobs[number];
    int fours = pieces_of(job->size, 4), at = item % fours * 4, head = item / fours % job->heads;
    int token = item / fours / job->heads % job->lines;
    int sample = item / fours / job->heads / job->lines;
    if (sample >= p.samples)
        return;
    GLOBAL const gpu_span *table = (GLOBAL const gpu_span *)POINTER(6);
    int start = 0, added = job->lines;
    if (job->is_cached) {
        start = p.has_spans ? table[sample].start : p.span.start;
        added = p.has_spans ? table[sample].added : p.span.added;
    }
    if (token >= added && (!job->clears_rest || token >= job->lines - start))
        return;

    float4 four = splat(0);
    if (token < added) {
        const int *strides = job->from.strides;
        head_vector x;
        x.data = number == 0 ? POINTER(3) : number == 1 ? POINTER(4) : POINTER(5);
        x.weights = POINTER(7);
        x.start = sample * strides[0] + head * strides[1] + token * strides[2];
        x.factor = job->is_normalized ? normalizing_factor(&p, job, x) : 1;
        GLOBAL const float *angles = (GLOBAL const float *)table;
        if (job->turns)
            angles += 4 * p.samples + (sample * p.tokens + token) * 2 * p.pairs;
        four = make_float4(
            encode_element(&p, job, x, angles, at), encode_element(&p, job, x, angles, at + 1),
            encode_element(&p, job, x, angles, at + 2), encode_element(&p, job, x, angles, at + 3));
    }
    const int *strides = job->to.strides;
    store_four(number == 0   ? POINTER(0)
               : number == 1 ? POINTER(1)
                             : POINTER(2),
               sample * strides[0] + head * strides[1] + (start + token) * strides[2] + at,
               job->size - at, job->to.type, four);
}

/* The slot at which a sample's update starts, or -1 if it does not fit. */
FUNCTION int scatter_start(const tensor_scatter_arguments *p, GLOBAL const char *starts,
                           int sample) {
    wide start = p->has_starts ? load_bits(starts, sample, 8) : 0;
    if (p->is_circular)
        return (int)((start % p->slots + p->slots) % p->slots);
    return start >= 0 && start <= p->slots - p->length ? (int)start : -1;
}

KERNEL(tensor_scatter, tensor_scatter_arguments) {
    if (ITEM < p.samples && scatter_start(&p, POINTER(2), ITEM) < 0)
        record_fault(POINTER(3), load_bits(POINTER(2), ITEM, 8), p.slots - p.length);
    if (ITEM >= p.space.count)
        return;
    int start = scatter_start(&p, POINTER(2), ITEM / (p.space.count / p.samples));
    int line = ITEM / p.inner, token = line % p.length;
    int slot = token < p.slots - start ? start + token : token - (p.slots - start);
    if (start >= 0)
        store_bits(POINTER(0), (line / p.length * p.slots + slot) * p.inner + ITEM % p.inner,
                   p.element_size,
                   load_bits(POINTER(1), offset_in(&p.space, p.strides[0], ITEM), p.element_size));
}
