#include "quantize/histogram.h"

#include <math.h>
#include <string.h>

#define BIN_SHIFT (32 - HISTOGRAM_BITS)
#define STEPS 255

/* Each end of the range is tried at this many places, down to an eighth of its extreme. */
#define TRIALS 24
#define TRIALS_PER_HALVING 8.0

/* Clipping errs in one direction, on the strongest signals, and other inputs reach further than the
 * samples did. So its error counts this many times. */
#define CLIPPING_WEIGHT 8

void histogram_add(histogram *seen, const float *numbers, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float number = numbers[i];
        uint32_t bits;
        memcpy(&bits, &number, sizeof bits);
        seen->bins[bits >> BIN_SHIFT]++;
        seen->is_unbounded |= !isfinite(number);
        seen->lowest = number < seen->lowest ? number : seen->lowest;
        seen->highest = number > seen->highest ? number : seen->highest;
        seen->magnitude_sum += fabsf(number);
    }
    seen->count += (double)count;
}

static double noise_of(const histogram *seen, double low, double high, double clipping_weight) {
    double step = (high - low) / STEPS, rounding = step * step / 12, sum = 0;
    for (uint32_t bin = 0; bin < COUNT_OF(seen->bins); bin++) {
        if (!seen->bins[bin])
            continue;
        uint32_t bits = bin << BIN_SHIFT | 1U << (BIN_SHIFT - 1);
        float middle;
        memcpy(&middle, &bits, sizeof middle);
        double number = fminf(fmaxf(middle, seen->lowest), seen->highest);
        double excess = fmax(0, fmax(low - number, number - high));
        sum += (double)seen->bins[bin] *
               (fmin(number * number, rounding) + clipping_weight * excess * excess);
    }
    return sum / seen->count;
}

byte_grid histogram_fit(const histogram *seen) {
    double ends[2] = {seen->lowest, seen->highest};
    if (seen->is_unbounded || ends[1] - ends[0] < 0x1p-40 || ends[1] - ends[0] > 0x1p40)
        return (byte_grid){0};
    for (int side = 1; side >= 0; side--) {
        double extreme = ends[side], best = extreme, least = INFINITY;
        for (int trial = 0; trial <= TRIALS && extreme != 0; trial++) {
            ends[side] = extreme * exp2(-trial / TRIALS_PER_HALVING);
            double noise = noise_of(seen, ends[0], ends[1], CLIPPING_WEIGHT);
            if (noise < least) {
                least = noise;
                best = ends[side];
            }
        }
        ends[side] = best;
    }
    double step = (ends[1] - ends[0]) / STEPS;
    return (byte_grid){.scale = (float)step,
                       .zero_point = (uint8_t)lrint(-ends[0] / step),
                       .noise = noise_of(seen, ends[0], ends[1], 1)};
}
