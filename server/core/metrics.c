#include "server/core/metrics.h"

#include "server/net/peers.h"
#include "server/repository/repository.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The upper bounds of the buckets. A list with fewer than HISTOGRAM_BOUNDS is padded with 0. */
static const double latency_bounds[HISTOGRAM_BOUNDS] = {
    0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30};
static const double batch_bounds[HISTOGRAM_BOUNDS] = {1, 2, 4, 8, 16, 32, 64, 128, 256};

static void observe(histogram *h, const double *bounds, double number) {
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && number > bounds[bucket])
        bucket++;
    h->counts[bucket]++;
    h->sum += (uint64_t)fmin(number * 1e6, 1e18);
}

void metrics_count_request(model_metrics *metrics, int status, double seconds) {
    metrics->by_status[status]++;
    observe(&metrics->latency, latency_bounds, seconds);
}

void metrics_count_batch(model_metrics *metrics, int64_t rows) {
    observe(&metrics->batch_rows, batch_bounds, (double)rows);
}

/* Leaves the braces open for more labels. */
static void start_sample(struct evbuffer *out, const char *name, const char *suffix,
                         const model_version *entry) {
    evbuffer_add_printf(out, "sard_%s%s{model=\"", name, suffix);
    for (const char *c = entry->name; *c; c++) {
        if (strchr("\\\"\n", *c))
            evbuffer_add(out, "\\", 1);
        evbuffer_add(out, *c == '\n' ? "n" : c, 1);
    }
    evbuffer_add_printf(out, "\",version=\"%s\"", entry->version);
}

static void write_histogram(struct evbuffer *out, const char *name, const model_version *entry,
                            const histogram *h, const double *bounds) {
    uint64_t total = 0;
    for (int bucket = 0; bucket <= HISTOGRAM_BOUNDS; bucket++) {
        total += h->counts[bucket];
        if (bucket < HISTOGRAM_BOUNDS && bounds[bucket] == 0)
            continue;
        start_sample(out, name, "_bucket", entry);
        if (bucket < HISTOGRAM_BOUNDS)
            evbuffer_add_printf(out, ",le=\"%g\"} %" PRIu64 "\n", bounds[bucket], total);
        else
            evbuffer_add_printf(out, ",le=\"+Inf\"} %" PRIu64 "\n", total);
    }
    start_sample(out, name, "_sum", entry);
    evbuffer_add_printf(out, "} %.6f\n", (double)h->sum / 1e6);
    start_sample(out, name, "_count", entry);
    evbuffer_add_printf(out, "} %" PRIu64 "\n", total);
}

static void write_ready(struct evbuffer *out, const char *name, const model_version *entry) {
    start_sample(out, name, "", entry);
    evbuffer_add_printf(out, "} %d\n", entry->served != NULL);
}

static void write_requests(struct evbuffer *out, const char *name, const model_version *entry) {
    uint64_t total = 0;
    for (int status = 0; status < STATUS_LIMIT; status++)
        total += entry->served->metrics.by_status[status];
    start_sample(out, name, "", entry);
    evbuffer_add_printf(out, "} %" PRIu64 "\n", total);
}

static void write_errors(struct evbuffer *out, const char *name, const model_version *entry) {
    for (int status = STATUS_BAD_REQUEST; status < STATUS_LIMIT; status++) {
        uint64_t count = entry->served->metrics.by_status[status];
        if (count > 0) {
            start_sample(out, name, "", entry);
            evbuffer_add_printf(out, ",code=\"%d\"} %" PRIu64 "\n", status, count);
        }
    }
}

static void write_depth(struct evbuffer *out, const char *name, const model_version *entry) {
    start_sample(out, name, "", entry);
    evbuffer_add_printf(out, "} %zu\n", (size_t)entry->served->queued);
}

static void write_latency(struct evbuffer *out, const char *name, const model_version *entry) {
    write_histogram(out, name, entry, &entry->served->metrics.latency, latency_bounds);
}

static void write_batches(struct evbuffer *out, const char *name, const model_version *entry) {
    write_histogram(out, name, entry, &entry->served->metrics.batch_rows, batch_bounds);
}

static const struct family {
    const char *name, *type, *help;
    void (*write)(struct evbuffer *out, const char *name, const model_version *entry);
} families[] = {
    {"model_ready", "gauge", "Whether the model is loaded.", write_ready},
    {"requests_total", "counter", "Inference requests that were answered.", write_requests},
    {"errors_total", "counter", "Inference requests that failed, by HTTP status.", write_errors},
    {"request_seconds", "histogram", "From a request's last byte to its answer.", write_latency},
    {"queue_depth", "gauge", "Requests that wait for a worker.", write_depth},
    {"batch_rows", "histogram", "The rows of each run.", write_batches},
};

void metrics_write(struct evbuffer *out, const repository *models, const peers *clients) {
    for (const struct family *f = families; f < families + COUNT_OF(families); f++) {
        evbuffer_add_printf(out, "# HELP sard_%s %s\n# TYPE sard_%s %s\n", f->name, f->help,
                            f->name, f->type);
        for (size_t i = 0; i < models->count; i++)
            if (models->entries[i].served || f->write == write_ready)
                f->write(out, f->name, &models->entries[i]);
    }
    evbuffer_add_printf(out,
                        "# HELP sard_connections Open connections.\n# TYPE sard_connections gauge\n"
                        "sard_connections %zu\n"
                        "# HELP sard_body_bytes Bytes that count against --max-total-body-mb.\n"
                        "# TYPE sard_body_bytes gauge\nsard_body_bytes %zu\n",
                        clients->connection_count, clients->held_bytes);
}
