/* A program that embeds Sard and treats it badly. The tests beside this folder give it models:
 *
 *     reliability_host SCENARIO WORD... [OPTION=VALUE]...
 *
 * A scenario prints what it measured as a JSON object, or exits with the reason why it failed. */
#ifndef HOST_H
#define HOST_H

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct request {
    char **words;
    char **settings; /* each option's name, then its value; ends with NULL */
} request;

void fail_allocations(const request *asked);
void race_threads(const request *asked);
void fork_while_busy(const request *asked);
void obey_quota(const request *asked);
void repeat_runs(const request *asked);
void vary_shapes(const request *asked);
void run_sizes(const request *asked);
void measure_growth(const request *asked);
void measure_balance(const request *asked);

_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1);

#define require(condition, ...) ((condition) ? (void)0 : give_up(__VA_ARGS__))

/* For a call that writes to a local `error`. */
#define require_ok(call) require((call) == SARD_OK, "%s: %s", #call, error.message)

/* The inputs or the outputs of one run. */
typedef struct values {
    sard_tensor **items;
    size_t count;
} values;

/* The request's options, for the CPU. The caller releases them, also after a failure. */
sard_status make_options(const request *asked, sard_options **result, sard_error *error);

sard_status try_load(const request *asked, const char *path, sard_model **result,
                     sard_error *error);
sard_model *load(const request *asked, const char *path);
sard_context *open_context(sard_model *model);

/* An axis named L gets the size `length`, and any other that varies gets `rows`. Inputs that have
 * a default are fed when `rows` is odd. */
values make_feeds(const sard_model *model, int64_t rows, int64_t length);

/* Room for the model's outputs. */
values make_results(const sard_model *model);

/* Releases the items and keeps the room. */
void values_clear(values *list);
void values_release(values *list);

/* Replaces the results. */
sard_status try_run(sard_context *context, const values *feeds, values *results, sard_error *error);

/* The results of a run in a new context. */
values answer(sard_model *model, const values *feeds);

/* float32 elements may differ by `tolerance`. All else must be the same bits. */
bool values_agree(const values *a, const values *b, double tolerance);

/* The entries of a folder, without "." and "..". */
int count_entries(const char *folder);

/* The library's basic blocks that this thread has run, in a build with SARD_COUNT_BLOCKS. */
extern _Thread_local uint64_t blocks_run;

#endif
