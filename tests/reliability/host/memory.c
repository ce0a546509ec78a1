/* What one context holds as it goes on running. Each scenario prints a list of readings. */
#include "host.h"

#include "session/model.h"

#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

typedef struct runner {
    sard_model *model;
    sard_context *context;
    values results;
    int readings;
} runner;

static runner start_runner(const request *asked) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* or the kernel adds resident pages when it likes */
    sard_model *model = load(asked, asked->words[0]);
    printf("{\"readings\": [");
    return (runner){model, open_context(model), make_results(model)};
}

static void end_runner(runner *self) {
    values_release(&self->results);
    sard_context_release(self->context);
    sard_model_release(self->model);
    printf("], \"leaked_blocks\": %zu}\n", memory_live_blocks());
}

static void run_shape(runner *self, int64_t rows, int64_t length, int64_t times) {
    sard_error error;
    values feeds = make_feeds(self->model, rows, length);
    for (int64_t i = 0; i < times; i++)
        require_ok(try_run(self->context, &feeds, &self->results, &error));
    values_clear(&self->results);
    values_release(&feeds);
}

static size_t resident_bytes(void) {
    size_t pages = 0;
    FILE *stream = fopen("/proc/self/statm", "r");
    require(stream && fscanf(stream, "%*u %zu", &pages) == 1, "cannot read statm");
    fclose(stream);
    return pages * (size_t)sysconf(_SC_PAGESIZE);
}

static void print_reading(runner *self) {
    printf("%s{\"bytes\": %zu, \"blocks\": %zu, \"resident\": %zu}", self->readings++ ? ", " : "",
           allocator_used(self->model->account), memory_live_blocks(), resident_bytes());
}

/* repeat MODEL RUNS: a reading after each tenth of the runs. */
void repeat_runs(const request *asked) {
    runner self = start_runner(asked);
    for (int tenth = 0; tenth < 10; tenth++) {
        run_shape(&self, 2, 3, atoll(asked->words[1]) / 10);
        print_reading(&self);
    }
    end_runner(&self);
}

/* shapes MODEL SIDE: each pair of sizes up to SIDE, a prime, once and in a scattered order. A
 * reading after each SIDE of them, among which is every size of each axis. */
void vary_shapes(const request *asked) {
    runner self = start_runner(asked);
    int64_t side = atoll(asked->words[1]);
    for (int64_t round = 0; round < side; round++) {
        for (int64_t i = 0; i < side; i++)
            run_shape(&self, 1 + i * 37 % side, 1 + (i * 11 + round) % side, 1);
        print_reading(&self);
    }
    end_runner(&self);
}

/* sizes MODEL ROWSxLENGTH,...: a reading after each run. */
void run_sizes(const request *asked) {
    runner self = start_runner(asked);
    for (char *rest = asked->words[1]; rest;) {
        int64_t rows = atoll(strsep(&rest, "x"));
        run_shape(&self, rows, atoll(strsep(&rest, ",")), 1);
        print_reading(&self);
    }
    end_runner(&self);
}
