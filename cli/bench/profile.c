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
        const json_t *details = json_object_get(event, "args");
        double operations = member_number(details, "flops");
        double microseconds = member_number(event, "dur") / member_number(details, "lanes");
        set_number(total, "ms", member_number(total, "ms") + microseconds);
        set_number(total, "gflops", member_number(total, "gflops") + operations);
        all_microseconds += microseconds;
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

static int by_falling_time(const void *left, const void *right) {
    double gap =
        member_number(*(json_t *const *)right, "ms") - member_number(*(json_t *const *)left, "ms");
    return (gap > 0) - (gap < 0);
}

/* Takes over an object of totals, and returns its values as a sorted array. */
static json_t *sort_totals(json_t *totals) {
    json_t **items = calloc(json_object_size(totals) + 1, sizeof(json_t *));
    json_t *sorted = items ? json_array() : NULL, *total = NULL;
    size_t count = 0;
    const char *key = NULL;
    json_object_foreach(items ? totals : NULL, key, total) {
        items[count++] = total;
    }
    if (count > 0)
        qsort(items, count, sizeof(json_t *), by_falling_time);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, items[i]);
    free(items);
    json_decref(totals);
    return sorted;
}

json_t *profile_by_operator(const json_t *steps) {
    json_t *totals = json_object();
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        const char *name = member_text(step, "operator");
        const json_t *so_far = json_object_get(totals, name);
        double before = member_number(so_far, "ms"), added = member_number(step, "ms");
        double operations =
            before * member_number(so_far, "gflops") + added * member_number(step, "gflops");
        json_object_set_new(
            totals, name,
            json_pack("{ss sI sf sf sf}", "operator", name, "steps",
                      (json_int_t)member_number(so_far, "steps") + 1, "ms", before + added,
                      "percent", member_number(so_far, "percent") + member_number(step, "percent"),
                      "gflops", operations > 0 ? operations / (before + added) : 0));
    }
    return sort_totals(totals);
}

typedef struct figures {
    char text[96];
} figures;

/* The three columns with which both tables start. */
static figures figures_of(const json_t *row) {
    char rate[32] = "-";
    if (member_number(row, "gflops") > 0)
        snprintf(rate, sizeof rate, "%.1f", member_number(row, "gflops"));
    figures result;
    snprintf(result.text, sizeof result.text, "%9.3f  %5.1f  %8s", member_number(row, "ms"),
             member_number(row, "percent"), rate);
    return result;
}

static void print_totals(const json_t *steps) {
    json_t *totals = profile_by_operator(steps);
    printf("\n%9s  %5s  %8s  %5s  %s\n", "ms", "%", "GFLOP/s", "Steps", "Operator");
    for (size_t i = 0; i < json_array_size(totals); i++) {
        const json_t *total = json_array_get(totals, i);
        console_line(stdout, "%s  %5.0f  %s", figures_of(total).text, member_number(total, "steps"),
                     member_text(total, "operator"));
    }
    json_decref(totals);
}

void profile_print(const json_t *steps) {
    print_totals(steps);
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
        console_line(stdout, "%s  %-*s  %-*s  %s", figures_of(step).text, operator_width,
                     member_text(step, "operator"), kernel_width, member_text(step, "kernel"),
                     member_text(step, "name"));
    }
}
