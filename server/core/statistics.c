#include "server/core/statistics.h"

static void add(duration *total, int64_t count, double seconds) {
    total->count += count;
    total->seconds += seconds;
}

static void add_phases(compute_durations *totals, int64_t count, const exchange_times *times) {
    add(&totals->read, count, times->read);
    add(&totals->run, count, count ? times->run : 0); /* A batch's requests share this time. */
    add(&totals->write, count, times->write);
}

void statistics_count_request(model_statistics *counts, const exchange *job, int status,
                              double seconds) {
    struct timeval now;
    evutil_gettimeofday(&now, NULL);
    counts->last_inference = (int64_t)now.tv_sec * 1000 + now.tv_usec / 1000;
    add(status == STATUS_OK ? &counts->success : &counts->failure, 1, seconds);
    if (status != STATUS_OK)
        return;
    counts->inference_count += job->signature->has_batch_axis ? job->rows : 1;
    add(&counts->queue, 1, job->times.queue);
    add_phases(&counts->requests, 1, &job->times);
}

void statistics_count_run(model_statistics *counts, const exchange *job) {
    if (job->run_rows == 0)
        return;
    int64_t size = job->signature->has_batch_axis ? job->run_rows : 1;
    counts->execution_count += job->leads_run;
    for (struct batch_statistics *b = counts->batches; b < counts->batches + MAX_BATCH_SIZES; b++) {
        if (b->size == size || b->size == 0) {
            b->size = size;
            add_phases(&b->runs, job->leads_run, &job->times);
            return;
        }
    }
}

static json_t *describe(duration total) {
    return json_pack("{sI sI}", "count", (json_int_t)total.count, "ns",
                     (json_int_t)(total.seconds * 1e9));
}

static json_t *with_phases(json_t *object, const compute_durations *totals) {
    json_object_set_new(object, "compute_input", describe(totals->read));
    json_object_set_new(object, "compute_infer", describe(totals->run));
    json_object_set_new(object, "compute_output", describe(totals->write));
    return object;
}

json_t *statistics_describe(const model_statistics *counts, const signature *model) {
    json_t *batches = json_array();
    for (size_t i = 0; i < MAX_BATCH_SIZES && counts->batches[i].size; i++) {
        json_t *batch = json_pack("{sI}", "batch_size", (json_int_t)counts->batches[i].size);
        json_array_append_new(batches, with_phases(batch, &counts->batches[i].runs));
    }
    json_t *requests =
        json_pack("{so so so so so}", "success", describe(counts->success), "fail",
                  describe(counts->failure), "queue", describe(counts->queue), "cache_hit",
                  describe((duration){0}), "cache_miss", describe((duration){0}));
    return json_pack("{ss ss sI sI sI so so}", "name", model->name, "version", model->version,
                     "last_inference", (json_int_t)counts->last_inference, "inference_count",
                     (json_int_t)counts->inference_count, "execution_count",
                     (json_int_t)counts->execution_count, "inference_stats",
                     with_phases(requests, &counts->requests), "batch_stats", batches);
}
