/* balance MODEL FEEDS: runs a model's parallel loops on one thread, and times each chunk.
 *
 * The file FEEDS holds, for each input in turn, its rank and sizes as int64, and then its elements.
 * A loop is named by its task's offset in this program. Times are the least of several runs. */
#include "base/checked.h"
#include "base/thread_pool.h"
#include "host.h"

#include <string.h>
#include <time.h>

enum {
    RUNS = 5,
    MOST_LOOPS = 1 << 14
};

typedef struct loop {
    uintptr_t task;
    int64_t count;
    int64_t *nanoseconds; /* of each chunk */
} loop;

static loop loops[MOST_LOOPS];
static int loop_count, run_number;
static bool is_timing;
static int64_t clock_cost, time_in_loops;

extern const char __executable_start[];
void __real_parallel_for(thread_pool *pool, int64_t count, parallel_task *task,
                         const void *arguments);
void __real_parallel_ranges(thread_pool *pool, int64_t count, int64_t grain,
                            parallel_range_task *task, const void *arguments);

/* The thread's own time, which a busy machine does not stretch. */
static int64_t own_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Runs each worker's share in turn. Each run starts with another, since the first finds the caches
 * cold. */
static void time_chunks(uintptr_t name, int threads, int64_t count, parallel_task *task,
                        const void *arguments) {
    int64_t start = own_time();
    require(loop_count < MOST_LOOPS, "the model has too many loops");
    loop *next = &loops[loop_count++];
    bool is_new = !next->nanoseconds;
    if (is_new)
        *next = (loop){name, count, calloc((size_t)count + 1, sizeof(int64_t))};
    require(next->task == name && next->count == count, "the loops differ from run to run");
    int64_t shares = min_i64(threads, count), before = own_time();
    for (int64_t turn = 0; turn < shares; turn++) {
        int64_t share = (turn + run_number * shares / RUNS) % shares;
        int64_t size = count / shares + (share < count % shares);
        int64_t first = share * (count / shares) + min_i64(share, count % shares);
        for (int64_t index = first; index < first + size; index++) {
            task(arguments, index, (int)share);
            int64_t after = own_time(), spent = max_i64(after - before - clock_cost, 1);
            next->nanoseconds[index] = is_new ? spent : min_i64(next->nanoseconds[index], spent);
            before = after;
        }
    }
    time_in_loops += before - start + clock_cost;
}

void __wrap_parallel_for(thread_pool *pool, int64_t count, parallel_task *task,
                         const void *arguments) {
    if (is_timing)
        time_chunks((uintptr_t)task, pool->threads, count, task, arguments);
    else
        __real_parallel_for(pool, count, task, arguments);
}

typedef struct ranges {
    int64_t count, grain;
    parallel_range_task *task;
    const void *arguments;
} ranges;

static void run_range(const void *arguments, int64_t index, int worker) {
    const ranges *all = arguments;
    all->task(all->arguments, index * all->grain, min_i64((index + 1) * all->grain, all->count),
              worker);
}

void __wrap_parallel_ranges(thread_pool *pool, int64_t count, int64_t grain,
                            parallel_range_task *task, const void *arguments) {
    ranges all = {count, max_i64(grain, 1), task, arguments};
    if (is_timing)
        time_chunks((uintptr_t)task, pool->threads, divide_up(count, all.grain), run_range, &all);
    else
        __real_parallel_ranges(pool, count, grain, task, arguments);
}

static values read_feeds(const sard_model *model, const char *path) {
    sard_error error;
    FILE *stream = fopen(path, "rb");
    require(stream, "cannot open %s", path);
    size_t count = sard_model_input_count(model);
    values feeds = {calloc(count + 1, sizeof(sard_tensor *)), count};
    for (size_t i = 0; i < count; i++) {
        int64_t rank, shape[8];
        require(fread(&rank, sizeof rank, 1, stream) == 1 && rank >= 0 && rank <= 8 &&
                    fread(shape, sizeof *shape, (size_t)rank, stream) == (size_t)rank,
                "input %zu has no shape", i);
        sard_type type = sard_model_input(model, i)->type;
        require_ok(sard_tensor_create(type, (int)rank, shape, NULL, &feeds.items[i], &error));
        size_t bytes = sard_tensor_count(feeds.items[i]) * (size_t)sard_type_bits(type) / 8;
        require(fread(sard_tensor_data(feeds.items[i]), 1, bytes, stream) == bytes,
                "input %zu is cut short", i);
    }
    fclose(stream);
    return feeds;
}

/* A decoder's presents follow its first output, and are bound to its pasts in order. */
static int64_t time_run(const sard_model *model, sard_context *context, const values *feeds,
                        values *results) {
    sard_error error;
    values_clear(results);
    for (size_t i = 0, present = 1; i < feeds->count; i++) {
        sard_tensor *past = feeds->items[i];
        if (strncmp(sard_model_input(model, i)->name, "past", 4) == 0)
            require_ok(sard_tensor_wrap(sard_tensor_type(past), sard_tensor_rank(past),
                                        sard_tensor_shape(past), NULL, sard_tensor_data(past),
                                        &results->items[present++], &error));
    }
    int64_t start = own_time();
    require_ok(sard_run(context, (const sard_tensor *const *)feeds->items, feeds->count,
                        results->items, results->count, &error));
    return own_time() - start;
}

static void print_loops(int64_t serial) {
    printf("{\"serial\": %" PRId64 ", \"loops\": [", serial);
    for (int i = 0; i < loop_count; i++) {
        printf("%s[%" PRIuPTR, i ? ", " : "", loops[i].task - (uintptr_t)__executable_start);
        for (int64_t index = 0; index < loops[i].count; index++)
            printf(", %" PRId64, loops[i].nanoseconds[index]);
        printf("]");
    }
    printf("]}\n");
}

void measure_balance(const request *asked) {
    sard_model *model = load(asked, asked->words[0]);
    sard_context *context = open_context(model);
    values feeds = read_feeds(model, asked->words[1]), results = make_results(model);
    time_run(model, context, &feeds, &results);
    int64_t serial = INT64_MAX, start = own_time();
    for (int i = 1; i <= 1000; i++)
        clock_cost = (own_time() - start) / i;
    is_timing = true;
    for (run_number = 0; run_number < RUNS; run_number++) {
        loop_count = 0;
        time_in_loops = 0;
        int64_t spent = time_run(model, context, &feeds, &results);
        serial = min_i64(serial, spent - time_in_loops);
    }
    print_loops(max_i64(serial, 0));
    values_release(&results);
    values_release(&feeds);
    sard_context_release(context);
    sard_model_release(model);
}
