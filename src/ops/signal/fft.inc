/* The includer defines `stored` for the data, `scalar` for the arithmetic, and TRANSFORM. A length
 * with only small factors takes mixed-radix Stockham passes, and any other Bluestein's convolution.
 */
#include "ops/signal/fft.h"

#include <math.h>

enum {
    LARGEST_RADIX = 31,
    POLLED_SIZE = 1 << 16
};

typedef struct complex_number {
    scalar real, imaginary;
} complex_number;

typedef struct fft_plan {
    const transform *job;
    thread_pool *pool;
    int64_t length;
    int64_t size; /* of the passes: `length`, or that of the convolution */
    complex_number *roots, *chirp, *filter;
    complex_number *work; /* twice `size` for each worker */
} fft_plan;

static inline complex_number add(complex_number a, complex_number b) {
    return (complex_number){a.real + b.real, a.imaginary + b.imaginary};
}

static inline complex_number subtract(complex_number a, complex_number b) {
    return (complex_number){a.real - b.real, a.imaginary - b.imaginary};
}

static inline complex_number multiply(complex_number a, complex_number b) {
    return (complex_number){a.real * b.real - a.imaginary * b.imaginary,
                            a.real * b.imaginary + a.imaginary * b.real};
}

static inline complex_number conjugate(complex_number a) {
    return (complex_number){a.real, -a.imaginary};
}

/* e^(-2πi k/n) for k below n, exact on the axes. */
static complex_number root_of_unity(int64_t k, int64_t n) {
    double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
    complex_number root = {(scalar)cos(angle), (scalar)-sin(angle)};
    for (int64_t quarter = 4 * k / n; quarter > 0; quarter--)
        root = (complex_number){root.imaginary, -root.real};
    return root;
}

/* 0 when `n` has no small factor. */
static int radix_of(int64_t n) {
    if (n % 4 == 0)
        return 4;
    for (int radix = 2; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0)
            return radix;
    return 0;
}

/* A pass splits each of `stride` interleaved transforms into `radix` of length `count`. */
static void pass_of_four(const complex_number *roots, int64_t count, int64_t stride,
                         const complex_number *from, complex_number *to) {
    int64_t gap = count * stride;
    for (int64_t p = 0; p < count; p++) {
        for (int64_t q = 0; q < stride; q++) {
            const complex_number *x = from + p * stride + q;
            complex_number *y = to + 4 * p * stride + q;
            complex_number even_sum = add(x[0], x[2 * gap]), even = subtract(x[0], x[2 * gap]);
            complex_number odd_sum = add(x[gap], x[3 * gap]), odd = subtract(x[gap], x[3 * gap]);
            complex_number turned = {odd.imaginary, -odd.real};
            y[0] = add(even_sum, odd_sum);
            y[stride] = multiply(add(even, turned), roots[p * stride]);
            y[2 * stride] = multiply(subtract(even_sum, odd_sum), roots[2 * p * stride]);
            y[3 * stride] = multiply(subtract(even, turned), roots[3 * p * stride]);
        }
    }
}

static void pass_of_two(const complex_number *roots, int64_t count, int64_t stride,
                        const complex_number *from, complex_number *to) {
    for (int64_t p = 0; p < count; p++) {
        for (int64_t q = 0; q < stride; q++) {
            complex_number a = from[p * stride + q], b = from[(p + count) * stride + q];
            to[2 * p * stride + q] = add(a, b);
            to[(2 * p + 1) * stride + q] = multiply(subtract(a, b), roots[p * stride]);
        }
    }
}

/* Inputs j and radix - j meet conjugate roots, and so do two outputs, which saves most products. */
static void odd_butterfly(const complex_number *roots, int radix, int64_t gap,
                          const complex_number *x, complex_number *y) {
    complex_number sums[LARGEST_RADIX / 2 + 1], differences[LARGEST_RADIX / 2 + 1];
    y[0] = x[0];
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = add(x[j * gap], x[(radix - j) * gap]);
        differences[j] = subtract(x[j * gap], x[(radix - j) * gap]);
        y[0] = add(y[0], sums[j]);
    }
    for (int k = 1; k <= radix / 2; k++) {
        complex_number even = x[0], odd = {0};
        for (int j = 1, turn = k; j <= radix / 2; j++, turn += turn + k < radix ? k : k - radix) {
            complex_number root = roots[turn * gap];
            even.real += root.real * sums[j].real;
            even.imaginary += root.real * sums[j].imaginary;
            odd.real -= root.imaginary * differences[j].imaginary;
            odd.imaginary += root.imaginary * differences[j].real;
        }
        y[k] = add(even, odd);
        y[radix - k] = subtract(even, odd);
    }
}

static void pass_of_odd(const complex_number *roots, int radix, int64_t count, int64_t stride,
                        const complex_number *from, complex_number *to) {
    for (int64_t p = 0; p < count; p++) {
        for (int64_t q = 0; q < stride; q++) {
            complex_number y[LARGEST_RADIX];
            odd_butterfly(roots, radix, count * stride, from + p * stride + q, y);
            for (int k = 0; k < radix; k++)
                to[(radix * p + k) * stride + q] = multiply(y[k], roots[k * p * stride]);
        }
    }
}

/* Transforms `from`, and returns whichever of the two arrays holds the result. */
static complex_number *run_passes(const fft_plan *plan, complex_number *from, complex_number *to,
                                  int worker) {
    for (int64_t count = plan->size, stride = 1; count > 1;) {
        if (plan->size >= POLLED_SIZE && task_should_stop(plan->pool, worker))
            break;
        int radix = radix_of(count);
        count /= radix;
        if (radix == 4)
            pass_of_four(plan->roots, count, stride, from, to);
        else if (radix == 2)
            pass_of_two(plan->roots, count, stride, from, to);
        else
            pass_of_odd(plan->roots, radix, count, stride, from, to);
        stride *= radix;
        complex_number *spare = from;
        from = to;
        to = spare;
    }
    return from;
}

/* The tables of a long transform take seconds. Once this is true, they are left unfinished. */
static bool must_stop(const fft_plan *plan, int64_t k) {
    return k % POLLED_SIZE == POLLED_SIZE - 1 && thread_pool_should_stop(plan->pool);
}

static bool prepare_convolution(fft_plan *plan, arena *memory) {
    int64_t length = plan->length, size = plan->size;
    plan->chirp = arena_array(memory, (size_t)length, sizeof(complex_number));
    complex_number *taps = arena_array(memory, 2 * (size_t)size, sizeof *taps);
    if (!plan->chirp || !taps)
        return false;
    for (int64_t k = 0, square = 0; k < length && !must_stop(plan, k);
         square = (square + 2 * k + 1) % (2 * length), k++) {
        plan->chirp[k] = root_of_unity(square, 2 * length);
        taps[k] = taps[(size - k) % size] = (complex_number){
            plan->chirp[k].real / (scalar)size, -plan->chirp[k].imaginary / (scalar)size};
    }
    plan->filter = run_passes(plan, taps, taps + size, 0);
    return true;
}

static bool prepare(fft_plan *plan, arena *memory) {
    int64_t length = plan->length, rest = length;
    plan->size = length;
    while (radix_of(rest))
        rest /= radix_of(rest);
    if (rest > 1)
        for (plan->size = 1; plan->size < 2 * length - 1;)
            plan->size *= 2;
    plan->roots = arena_array(memory, (size_t)plan->size, sizeof(complex_number));
    if (!plan->roots)
        return false;
    plan->roots[0].real = 1;
    for (int64_t k = 1; k <= plan->size / 2 && !must_stop(plan, k); k++) {
        plan->roots[k] = root_of_unity(k, plan->size);
        plan->roots[plan->size - k] = conjugate(plan->roots[k]);
    }
    return rest == 1 || thread_pool_should_stop(plan->pool) || prepare_convolution(plan, memory);
}

/* Transforms the start of `work`, and returns the place of the result in it. */
static complex_number *forward(const fft_plan *plan, complex_number *work, int worker) {
    if (!plan->chirp)
        return run_passes(plan, work, work + plan->size, worker);
    for (int64_t k = 0; k < plan->size; k++)
        work[k] = k < plan->length ? multiply(work[k], plan->chirp[k]) : (complex_number){0};
    /* The inverse transform is the forward one between two conjugations. */
    complex_number *spectrum = run_passes(plan, work, work + plan->size, worker);
    for (int64_t k = 0; k < plan->size; k++)
        work[k] = conjugate(multiply(spectrum[k], plan->filter[k]));
    complex_number *result = run_passes(plan, work, work + plan->size, worker);
    for (int64_t k = 0; k < plan->length; k++)
        result[k] = multiply(conjugate(result[k]), plan->chirp[k]);
    return result;
}

static stored *line_start(const transform *job, const lines *side, int64_t line) {
    return (stored *)side->data + side->parts * (line / job->inner_count * side->outer +
                                                 line % job->inner_count * side->inner);
}

static void load_line(const transform *job, int64_t line, complex_number *work) {
    for (int64_t k = 0; k < job->length; k++)
        work[k] = (complex_number){0};
    int64_t count = min_i64(job->in.length, job->is_mirrored ? job->length / 2 + 1 : job->length);
    const stored *x = count ? line_start(job, &job->in, line) : NULL;
    for (int64_t k = 0; k < count; k++) {
        const stored *number = x + k * job->in.step * job->in.parts;
        scalar weight = job->window ? ((const stored *)job->window)[k] : 1;
        scalar imaginary = job->in.parts == 2 ? number[1] * weight : 0;
        work[k] = (complex_number){number[0] * weight, job->is_inverse ? -imaginary : imaginary};
        if (job->is_mirrored && k > 0)
            work[job->length - k] = (complex_number){number[0], imaginary};
    }
}

static void transform_lines(const void *arguments, int64_t begin, int64_t end, int worker) {
    const fft_plan *plan = arguments;
    const transform *job = plan->job;
    complex_number *work = plan->work + 2 * plan->size * worker;
    scalar scale = job->is_inverse ? 1 / (scalar)job->length : 1;
    for (int64_t line = begin; line < end; line++) {
        load_line(job, line, work);
        complex_number *result = forward(plan, work, worker);
        /* A real signal's first and middle bins are real, whatever the rounding. */
        if (job->in.parts == 1)
            result[0].imaginary = result[job->length % 2 ? 0 : job->length / 2].imaginary = 0;
        stored *y = line_start(job, &job->out, line);
        for (int64_t k = 0; k < job->out.length; k++) {
            stored *number = y + k * job->out.step * job->out.parts;
            number[0] = result[k].real * scale;
            if (job->out.parts == 2)
                number[1] = result[k].imaginary * (job->is_inverse ? -scale : scale);
        }
    }
}

sard_status TRANSFORM(const op_call *call, const transform *job) {
    fft_plan plan = {.job = job, .pool = call->runtime->pool, .length = job->length};
    if (!prepare(&plan, &call->runtime->scratch))
        return fail_memory(call->error);
    TRY(op_poll(call));
    int64_t grain = divide_up(4096, job->length);
    int64_t workers = min_i64(plan.pool->threads, divide_up(job->line_count, grain));
    if (!(plan.work = op_scratch(call, 2 * plan.size * workers, sizeof(complex_number))))
        return fail_memory(call->error);
    parallel_ranges(plan.pool, job->line_count, grain, transform_lines, &plan);
    return SARD_OK;
}
