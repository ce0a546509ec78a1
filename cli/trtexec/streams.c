#include "trtexec/streams.h"

#include "base/os/thread.h"
#include "frontend/console.h"
#include "trtexec/transfers.h"

#include <math.h>
#include <stdlib.h>

typedef struct stream {
    session own; /* borrows the first stream's model and inputs */
    session *loaded;
    session on_device; /* has no context on the CPU */
    bool times_transfers;
    size_t least_runs;
    double origin, least_seconds;
    timed_run *runs;
    size_t run_count, capacity;
    thread_handle thread;
    sard_status status;
    sard_error error;
} stream;

static double milliseconds_since_origin(const stream *caller) {
    return 1e3 * (clock_seconds() - caller->origin);
}

static sard_status time_one_run(stream *caller, timed_run *run) {
    session *running = caller->on_device.context ? &caller->on_device : caller->loaded;
    run->start = run->compute_start = milliseconds_since_origin(caller);
    if (caller->times_transfers) {
        TRY(transfers_upload(caller->loaded, running, &caller->error));
        run->compute_start = milliseconds_since_origin(caller);
    }
    TRY(session_run(running, &caller->error));
    run->end = run->compute_end = milliseconds_since_origin(caller);
    run->compute = sard_context_device_time(running->context);
    if (run->compute <= 0)
        run->compute = run->compute_end - run->compute_start;
    if (caller->times_transfers) {
        TRY(transfers_download(caller->loaded, running, &caller->error));
        run->end = milliseconds_since_origin(caller);
    }
    return SARD_OK;
}

static sard_status run_stream(stream *caller) {
    caller->run_count = 0;
    for (double now = 0; caller->run_count < caller->least_runs || now < caller->least_seconds;) {
        if (caller->run_count == caller->capacity) {
            caller->capacity = 2 * caller->capacity + 64;
            timed_run *grown = realloc(caller->runs, caller->capacity * sizeof *grown);
            if (!grown)
                return OUT_OF_MEMORY(&caller->error);
            caller->runs = grown;
        }
        timed_run *run = &caller->runs[caller->run_count++];
        TRY(time_one_run(caller, run));
        now = run->end / 1e3;
    }
    return SARD_OK;
}

static void *stream_main(void *argument) {
    stream *caller = argument;
    caller->status = run_stream(caller);
    return NULL;
}

/* Runs all the streams at once, and sets `*total` to the number of their runs. */
static sard_status run_together(stream *streams, size_t count, size_t least_runs,
                                double least_seconds, size_t *total, sard_error *error) {
    double origin = clock_seconds();
    for (size_t i = 0; i < count; i++) {
        streams[i].origin = origin;
        streams[i].least_runs = least_runs > 0 ? least_runs : 1;
        streams[i].least_seconds = least_seconds;
    }
    size_t started = 1;
    while (started < count &&
           thread_create(&streams[started].thread, stream_main, &streams[started]) == 0)
        started++;
    stream_main(&streams[0]);
    for (size_t i = 1; i < started; i++)
        thread_join(streams[i].thread);
    if (started < count)
        return fail(error, SARD_OUT_OF_MEMORY, "cannot start %zu threads", count);
    *total = 0;
    for (size_t i = 0; i < count; i++) {
        if (streams[i].status != SARD_OK)
            return fail(error, streams[i].status, "%s", streams[i].error.message);
        *total += streams[i].run_count;
    }
    return SARD_OK;
}

static sard_status gather(const stream *streams, size_t count, size_t total,
                          stream_results *results, sard_error *error) {
    results->runs = calloc(total + 1, sizeof *results->runs);
    if (!results->runs)
        return OUT_OF_MEMORY(error);
    timed_run *next = results->runs;
    for (const stream *caller = streams; caller < streams + count; caller++)
        for (size_t i = 0; i < caller->run_count; i++)
            *next++ = caller->runs[i];
    timings *const parts[] = {&results->latencies, &results->uploads, &results->computations,
                              &results->downloads};
    for (size_t k = 0; k < COUNT_OF(parts); k++) {
        *parts[k] = (timings){.milliseconds = calloc(total + 1, sizeof(double)), .count = total};
        if (!parts[k]->milliseconds)
            return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < total; i++) {
        const timed_run *run = &results->runs[i];
        results->latencies.milliseconds[i] = timed_run_latency(run);
        results->uploads.milliseconds[i] = run->compute_start - run->start;
        results->computations.milliseconds[i] = run->compute;
        results->downloads.milliseconds[i] = run->end - run->compute_end;
        results->seconds = fmax(results->seconds, run->end / 1e3);
    }
    for (size_t k = 0; k < COUNT_OF(parts); k++)
        timings_sort(parts[k]);
    return SARD_OK;
}

static sard_status measure(session *loaded, stream *streams, stream_settings settings,
                           stream_results *results, sard_error *error) {
    streams[0].loaded = loaded;
    for (stream *caller = streams + 1; caller < streams + settings.count; caller++) {
        caller->loaded = &caller->own;
        if (!(caller->own.outputs = calloc(loaded->output_count + 1, sizeof(sard_tensor *))))
            return OUT_OF_MEMORY(error);
        caller->own.output_count = loaded->output_count;
        caller->own.inputs = loaded->inputs;
        caller->own.input_count = loaded->input_count;
        TRY(sard_context_create(loaded->model, &caller->own.context, error));
    }
    for (size_t i = 0; settings.is_on_gpu && i < settings.count; i++) {
        streams[i].times_transfers = settings.times_transfers;
        TRY(sard_context_set(streams[i].loaded->context, "time_device", "1", error));
        TRY(transfers_open(streams[i].loaded, loaded->model, &streams[i].on_device, error));
    }
    if (settings.warm_up_seconds > 0)
        TRY(run_together(streams, settings.count, 1, settings.warm_up_seconds,
                         &results->warm_up_runs, error));
    size_t total = 0;
    TRY(run_together(streams, settings.count, settings.least_runs, settings.least_seconds, &total,
                     error));
    if (settings.is_on_gpu && !settings.times_transfers)
        TRY(transfers_download(loaded, &streams[0].on_device, error));
    return gather(streams, settings.count, total, results, error);
}

sard_status streams_measure(session *loaded, stream_settings settings, stream_results *results,
                            sard_error *error) {
    *results = (stream_results){0};
    stream *streams = calloc(settings.count, sizeof *streams);
    if (!streams)
        return OUT_OF_MEMORY(error);
    sard_status status = measure(loaded, streams, settings, results, error);
    for (stream *caller = streams; caller < streams + settings.count; caller++) {
        transfers_close(&caller->on_device);
        caller->own.inputs = NULL;
        caller->own.input_count = 0;
        session_close(&caller->own);
        free(caller->runs);
    }
    free(streams);
    return status;
}

void stream_results_free(stream_results *results) {
    free(results->runs);
    free(results->latencies.milliseconds);
    free(results->uploads.milliseconds);
    free(results->computations.milliseconds);
    free(results->downloads.milliseconds);
}
