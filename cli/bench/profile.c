#include "bench/profile.h"

#include "frontend/console.h"
#include "frontend/json_document.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Returns the entry in `totals` for an event's step, and adds one if the step is new. */
static json_t *find_total(json_t *totals, const json_t *event) {
    const json_t *details = json_object_get(event, "args");
    const char *name = member_text(event, "name");
    const char *operator_name = member_text(details, "op_name");
    const char *kernel = member_text(details, "kernel");
    char *key = NULL;
    if (asprintf(&key, "%s\n%s\n%s", name, operator_name, kernel) < 0)
        return NULL;
    if (!json_object_get(totals, key))
        json_object_set_new(totals, key,
                            json_pack("{ss ss ss ss sf sf sf}", "name", name, "operator",
                                      operator_name, "kernel", kernel, "provider",
                                      member_text(details, "provider"), "ms", 0.0, "percent", 0.0,
                                      "gflops", 0.0));
    json_t *total = json_object_get(totals, key);
    free(key);
    return total;
}

static void set_number(json_t *object, const char *key, double value) {
    json_real_set(json_object_get(object, key), value);
}

static json_t *summarise(const json_t *trace, size_t run_count) {
    json_t *totals = json_object();
    json_t *steps = json_array();
    double all_microseconds = 0;
    bool is_complete = true;
    /* Until the second loop, "ms" and "gflops" hold sums of microseconds and of operations. */
    for (size_t i = 0; i < json_array_size(trace); i++) {
        const json_t *event = json_array_get(trace, i);
        if (strcmp(member_text(event, "cat"), "Node") != 0)
            continue;
        json_t *total = find_total(totals, event);
        double operations = member_number(json_object_get(event, "args"), "flops");
        set_number(total, "ms", member_number(total, "ms") + member_number(event, "dur"));
        set_number(total, "gflops", member_number(total, "gflops") + operations);
        all_microseconds += member_number(event, "dur");
        is_complete &= total != NULL;
    }
    const char *key = NULL;
    json_t *total = NULL;
    json_object_foreach(totals, key, total) {
        double microseconds = member_number(total, "ms");
        double operations = member_number(total, "gflops");
        set_number(total, "ms", microseconds / 1e3 / (double)run_count);
        set_number(total, "percent", microseconds > 0 ? 100 * microseconds / all_microseconds : 0);
        set_number(total, "gflops", microseconds > 0 ? operations / microseconds / 1e3 : 0);
        is_complete &= json_array_append(steps, total) == 0;
    }
    json_decref(totals);
    if (is_complete)
        return steps;
    json_decref(steps);
    return NULL;
}

sard_status profile_collect(session *loaded, size_t *runs, FILE *trace_stream, json_t **steps,
                            sard_error *error) {
    const size_t most_runs = 20;
    *runs = *runs < most_runs ? *runs : most_runs;
    TRY(sard_context_set(loaded->context, "profile", "1", error));
    for (size_t i = 0; i < *runs; i++) {
        console_progress("Profiling", (double)i / (double)*runs);
        TRY(session_run(loaded, error));
    }
    char *text = NULL;
    json_t *trace = NULL;
    TRY(sard_context_profile(loaded->context, &text, error));
    if (trace_stream)
        fputs(text, trace_stream);
    TRY(document_adopt(text, &trace, error));
    *steps = summarise(trace, *runs);
    json_decref(trace);
    return *steps ? SARD_OK : OUT_OF_MEMORY(error);
}

void profile_print(const json_t *steps) {
    int operator_width = console_widen(0, "Operator");
    int kernel_width = console_widen(0, "Kernel");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        operator_width = console_widen(operator_width, member_text(step, "operator"));
        kernel_width = console_widen(kernel_width, member_text(step, "kernel"));
    }
    printf("\n%9s  %5s  %8s  %-*s  %-*s  %s\n", "ms", "%", "GFLOP/s", operator_width, "Operator",
           kernel_width, "Kernel", "Step");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        char rate[32] = "-";
        if (member_number(step, "gflops") > 0)
            snprintf(rate, sizeof rate, "%.1f", member_number(step, "gflops"));
        console_line(stdout, "%9.3f  %5.1f  %8s  %-*s  %-*s  %s", member_number(step, "ms"),
                     member_number(step, "percent"), rate, operator_width,
                     member_text(step, "operator"), kernel_width, member_text(step, "kernel"),
                     member_text(step, "name"));
    }
}
