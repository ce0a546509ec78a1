#include "cpu/conv/grouped_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"

#define PIXELS (VEC_REGISTERS == 32 ? 8 : 6)

/* One vector of outputs. */
typedef struct channel_span {
    int64_t output, lanes, input, input_lanes;
    vec_int sources; /* for each lane, the first input of its group, counted from `input` */
    vec_epilogue epilogue;
} channel_span;

ALWAYS_INLINE void convolve_tile(const grouped_run *run, const channel_span *span, int64_t pixel,
                                 bool permutes) {
    vec sums[PIXELS];
    UNROLL
    for (int p = 0; p < PIXELS; p++)
        sums[p] = vec_zero();
    int64_t inputs = permutes ? run->inputs : 1, step = run->x_step;
    for (const grouped_tap *tap = run->taps; tap < run->taps + run->tap_count; tap++) {
        vec x[PIXELS];
        int64_t offset = (pixel - tap->begin) * step + span->input;
        if (pixel >= tap->begin && pixel + PIXELS <= tap->end && span->input_lanes >= VEC_LANES) {
            UNROLL
            for (int p = 0; p < PIXELS; p++)
                x[p] = vec_load(tap->x + (offset + p * step));
        } else {
            UNROLL
            for (int p = 0; p < PIXELS; p++) {
                x[p] = vec_zero();
                if (pixel + p >= tap->begin && pixel + p < tap->end)
                    x[p] = vec_load_some(tap->x + (offset + p * step), span->input_lanes);
            }
        }
        const float *weights = tap->weights + span->output * inputs;
        vec_int sources = span->sources;
        for (int64_t input = 0; input < inputs; input++, sources += 1) {
            vec weight = vec_load(weights + input * VEC_LANES);
            UNROLL
            for (int p = 0; p < PIXELS; p++) {
                vec aligned = x[p];
                if (permutes)
                    aligned = vec_permute(aligned, sources);
                sums[p] = vec_fma(aligned, weight, sums[p]);
            }
        }
    }
    UNROLL
    for (int p = 0; p < PIXELS; p++)
        if (pixel + p < run->pixels)
            vec_epilogue_store(&span->epilogue, sums[p], run->y,
                               run->y_offset + (pixel + p) * run->y_step + span->output,
                               span->lanes);
}

static void convolve(const grouped_run *run) {
    int64_t channels = run->groups * run->outputs;
    for (int64_t output = 0; output < channels; output += VEC_LANES) {
        channel_span span = {.output = output,
                             .lanes = min_i64(VEC_LANES, channels - output),
                             .input = output / run->outputs * run->inputs};
        span.input_lanes = run->groups * run->inputs - span.input;
        span.epilogue = vec_epilogue_start(run->epilogue, output, span.lanes);
        for (int64_t lane = 0, source = 0, place = output % run->outputs; lane < span.lanes;
             lane++) {
            span.sources[lane] = (int32_t)source;
            if (++place == run->outputs) {
                place = 0;
                source += run->inputs;
            }
        }
        for (int64_t pixel = 0; pixel < run->pixels; pixel += PIXELS) {
            if (run->inputs == 1 && run->outputs == 1)
                convolve_tile(run, &span, pixel, false);
            else
                convolve_tile(run, &span, pixel, true);
        }
    }
}

DEFINE_KERNELS(grouped) = {.lanes = VEC_LANES, .convolve = convolve};
