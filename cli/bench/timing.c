#include "bench/timing.h"

#include "frontend/console.h"

#include <math.h>
#include <stdlib.h>

static int compare(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

void timings_sort(timings *measured) {
    if (measured->count > 0)
        qsort(measured->milliseconds, measured->count, sizeof *measured->milliseconds, compare);
}

sard_status timings_measure(session *loaded, const char *activity, size_t least_runs,
                            double least_seconds, timings *result, sard_error *error) {
    *result = (timings){0};
    size_t capacity = 0;
    for (double elapsed = 0; result->count < least_runs || elapsed < least_seconds;) {
        if (result->count == capacity) {
            capacity = 2 * capacity + 64;
            double *grown = realloc(result->milliseconds, capacity * sizeof *grown);
            if (!grown)
                return OUT_OF_MEMORY(error);
            result->milliseconds = grown;
        }
        double start = clock_seconds();
        TRY(session_run(loaded, error));
        double seconds = clock_seconds() - start;
        result->milliseconds[result->count++] = 1e3 * seconds;
        elapsed += seconds;
        console_progress(activity,
                         fmin(least_runs > 0 ? (double)result->count / (double)least_runs : 1,
                              least_seconds > 0 ? elapsed / least_seconds : 1));
    }
    timings_sort(result);
    return SARD_OK;
}

double timings_percentile(const timings *measured, double percent) {
    double position = percent / 100 * (double)(measured->count - 1);
    double below = measured->milliseconds[(size_t)floor(position)];
    double above = measured->milliseconds[(size_t)ceil(position)];
    return below + (above - below) * (position - floor(position));
}

double timings_mean(const timings *measured) {
    double total = 0;
    for (size_t i = 0; i < measured->count; i++)
        total += measured->milliseconds[i];
    return total / (double)measured->count;
}
