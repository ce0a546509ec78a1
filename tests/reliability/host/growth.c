/* growth MODEL FOLDER STACK_KIB: the work that each phase of a model's life takes, in basic blocks
 * and in processor time, on a thread with a small stack. */
#include "host.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

typedef struct meter {
    uint64_t blocks;
    double seconds;
} meter;

static meter read_meter(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (meter){blocks_run, (double)now.tv_sec + (double)now.tv_nsec * 1e-9};
}

static void end_phase(meter *last, const char *name) {
    meter now = read_meter();
    printf("%s\"%s\": {\"blocks\": %" PRIu64 ", \"seconds\": %f}",
           strcmp(name, "load") == 0 ? "{" : ", ", name, now.blocks - last->blocks,
           now.seconds - last->seconds);
    *last = read_meter();
}

/* As a caller does who knows the ports by name. */
static void find_ports(const sard_model *model) {
    sard_error error;
    size_t index;
    for (size_t i = 0; i < sard_model_input_count(model); i++) {
        require_ok(sard_model_find_input(model, sard_model_input(model, i)->name, &index, &error));
        require(index == i, "input %zu is found as %zu", i, index);
    }
    for (size_t i = 0; i < sard_model_output_count(model); i++) {
        const char *name = sard_model_output(model, i)->name;
        require_ok(sard_model_find_output(model, name, &index, &error));
        require(index <= i && strcmp(sard_model_output(model, index)->name, name) == 0,
                "output %zu is found as %zu", i, index);
    }
}

static void run_bound(sard_model *model, const values *feeds, values *results) {
    sard_error error;
    sard_context *context = open_context(model);
    require_ok(sard_context_set(context, "grow_caches", "1", &error));
    values grown = make_results(model);
    require_ok(try_run(context, feeds, &grown, &error));
    values_release(&grown);
    require_ok(sard_run(context, (const sard_tensor *const *)feeds->items, feeds->count,
                        results->items, results->count, &error));
    sard_context_release(context);
}

#ifdef __SANITIZE_THREAD__
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
#else
#define AnnotateIgnoreWritesBegin(file, line)
#define AnnotateIgnoreWritesEnd(file, line)
#endif

static void *live_through(void *argument) {
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__); /* one thread has no races to look for */
    sard_error error;
    const request *asked = argument;
    const sard_source source = {asked->words[0]};
    char *engine, *exported, *json;
    sard_options *options;
    require(asprintf(&engine, "%s/built.sard", asked->words[1]) > 0 &&
                asprintf(&exported, "%s/built.onnx", asked->words[1]) > 0,
            "no memory");
    require_ok(make_options(asked, &options, &error));

    meter last = read_meter();
    sard_model *model = load(asked, source.path);
    require_ok(sard_model_describe(model, &json, &error));
    sard_text_free(json);
    find_ports(model);
    end_phase(&last, "load");
    values feeds = make_feeds(model, 2, 3), results = answer(model, &feeds);
    end_phase(&last, "first run");
    run_bound(model, &feeds, &results);
    sard_model_release(model);
    end_phase(&last, "bound run");
    require_ok(sard_build(&source, options, engine, &error));
    end_phase(&last, "save");
    model = load(asked, engine);
    end_phase(&last, "open");
    values again = answer(model, &feeds);
    require(values_agree(&again, &results, 0), "the engine's results differ");
    sard_model_release(model);

    last = read_meter();
    require_ok(sard_options_set(options, "precision", "fp16", &error));
    require_ok(sard_build(&source, options, exported, &error));
    end_phase(&last, "convert");
    puts("}");

    values_release(&again);
    values_release(&results);
    values_release(&feeds);
    sard_options_release(options);
    free(engine);
    free(exported);
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    return NULL;
}

void measure_growth(const request *asked) {
    pthread_attr_t attributes;
    pthread_t thread;
    require(pthread_attr_init(&attributes) == 0 &&
                pthread_attr_setstacksize(&attributes, (size_t)atoi(asked->words[2]) << 10) == 0 &&
                pthread_attr_setguardsize(&attributes, 1 << 20) == 0 &&
                pthread_create(&thread, &attributes, live_through, (void *)asked) == 0,
            "no thread");
    pthread_join(thread, NULL);
}
