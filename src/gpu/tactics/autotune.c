/* Finds or makes the verdicts of a model, and keeps them in the user's cache. */
#include "gpu/tactics/autotune.h"

#include "base/log.h"
#include "base/os/cache.h"
#include "base/os/machine.h"
#include "gpu/tactics/saved.h"
#include "gpu/tactics/trial.h"

#include <stdio.h>
#include <string.h>

/* No problem is started after this many seconds, and no optional one after half as many. */
#define LOAD_SECONDS 40
#define BUILD_SECONDS 400

/* Hashes all that the verdict depends on. Returns 0 if there is nothing to time: the tiled kernel
 * is alone, or flash attention has no library for a rival. */
static uint64_t verdict_key(const tactic_table *choices, const gpu_matmul *work) {
    uint64_t versions[TACTIC_COUNT + 1] = {[TACTIC_COUNT] = choices->may_capture};
    bool has_rival = false;
    for (int i = 0; i < TACTIC_COUNT; i++) {
        if (!tactic_table_offers(choices, work, (tactic_choice){.tactic = (uint8_t)i}, NULL))
            continue;
        const gpu_tactic *tactic = tactic_for(choices->gpu, work, i);
        versions[i] = is_library(tactic) ? tactic->version() : 1;
        has_rival |= work->is_attention ? is_library(tactic) : i != TACTIC_TILED;
    }
    const char *card = choices->gpu->description;
    uint64_t hash = hash_bytes(card, strlen(card), (uint64_t)choices->gpu->processors);
    hash = hash_bytes(choices->build, strlen(choices->build), hash);
    hash = hash_bytes(versions, sizeof versions, hash);
    return has_rival ? hash_bytes(work, PROBLEM_BYTES, hash) : 0;
}

/* The recording's first addresses are still allocated, so one that goes on using them is harmless.
 */
static sard_status check_recording(const tactic_table *choices, tuned_problem *problem,
                                   tactic_choice choice, sard_error *error) {
    trial elsewhere;
    sard_status status = trial_open(&elsewhere, choices, problem, error);
    if (status == SARD_OK)
        status = trial_check_recording(&elsewhere, choice, problem->recording);
    trial_close(&elsewhere);
    if (status != SARD_OK) {
        choices->gpu->destroy_recording(choices->gpu, problem->recording);
        problem->recording = NULL;
    }
    return status;
}

static sard_status record(const tactic_table *choices, tuned_problem *problem, tactic_choice choice,
                          sard_error *error) {
    trial data;
    sard_status status = trial_open(&data, choices, problem, error);
    if (status == SARD_OK)
        status = trial_run(&data, choice);
    if (status == SARD_OK)
        status =
            choices->gpu->record(data.queue, tactic_for(choices->gpu, &data.work, choice.tactic),
                                 &data.work, &problem->recording, error);
    if (status == SARD_OK)
        status = check_recording(choices, problem, choice, error);
    trial_close(&data);
    return status;
}

/* Records the launches of the problem's tactic, if that is a library's. */
static sard_status record_choice(const tactic_table *choices, tuned_problem *problem) {
    tactic_choice choice = tactic_table_choose(choices, &problem->work, 0);
    if (problem->recording || !is_library(tactic_for(choices->gpu, &problem->work, choice.tactic)))
        return SARD_OK;
    sard_error reason;
    sard_status status = record(choices, problem, choice, &reason);
    if (status != SARD_OK)
        log_message(SARD_LOG_INFO, "%s '%s': the tactic %s could not be recorded: %s",
                    problem->op_type, problem->node_name, tactic_names[choice.tactic],
                    reason.message);
    return status;
}

static bool takes_saved(const tactic_table *choices, tuned_problem *problem, const table *saved,
                        bool is_patient) {
    const tactic_verdict *found = table_find(saved, &problem->verdict.key, sizeof found->key);
    bool is_usable = found && (found->is_timed ? found->exact.tactic == TACTIC_TILED ||
                                                     tactic_table_offers(choices, &problem->work,
                                                                         found->exact, NULL)
                                               : !is_patient);
    if (is_usable)
        problem->verdict = *found;
    return is_usable;
}

/* Returns whether there are new verdicts that deserve to be kept. */
static bool decide(tactic_table *choices, const table *saved, bool is_patient) {
    int64_t start = clock_nanoseconds();
    int64_t allowed = (is_patient ? BUILD_SECONDS : LOAD_SECONDS) * INT64_C(1000000000);
    bool has_news = false, is_sound = true;
    size_t timed = 0, late = 0;
    for (tuned_problem *problem = choices->first; problem; problem = problem->next) {
        if (problem->verdict.key == 0 || takes_saved(choices, problem, saved, is_patient))
            continue;
        has_news = true;
        int64_t deadline = start + (problem->is_optional ? allowed / 2 : allowed);
        if (clock_nanoseconds() > deadline) {
            late++;
            continue;
        }
        timed++;
        is_sound &= autotune_problem(choices, problem, deadline);
        /* Outside the graph, the library has to pay for its call as it does at other sizes. */
        if (problem->verdict.is_timed && record_choice(choices, problem) == SARD_UNSUPPORTED &&
            !choices->may_capture)
            problem->verdict.exact = problem->verdict.nearby;
    }
    if (has_news)
        log_message(SARD_LOG_INFO, "tuned %zu layers in %.1f s, and had no time for %zu", timed,
                    (double)(clock_nanoseconds() - start) / 1e9, late);
    return has_news && is_sound;
}

static bool read_cache(const char *name, table *saved) {
    size_t size;
    void *bytes = cache_read(name, &size);
    bool has_memory = !bytes || verdicts_parse(bytes, size, saved);
    memory_free(bytes);
    return has_memory;
}

static void write_cache(const char *name, const tactic_table *choices) {
    tactic_verdict *verdicts = verdicts_gather(choices);
    if (verdicts)
        cache_write(name, verdicts, choices->count * sizeof *verdicts);
    memory_free(verdicts);
}

sard_status autotune_table(tactic_table *choices, const void *saved, size_t saved_size,
                           bool is_patient, sard_error *error) {
    /* Each set of problems has a file of its own, so loads of other models never replace it. */
    uint64_t all_keys = 0;
    for (tuned_problem *problem = choices->first; problem; problem = problem->next) {
        problem->verdict.key = verdict_key(choices, &problem->work);
        all_keys = hash_bytes(&problem->verdict.key, sizeof problem->verdict.key, all_keys);
    }
    char name[32];
    snprintf(name, sizeof name, "tactics-%016" PRIx64, all_keys);
    arena temporary = {0};
    table by_key = {.memory = &temporary};
    bool has_memory = verdicts_parse(saved, saved_size, &by_key) && read_cache(name, &by_key);
    if (has_memory && decide(choices, &by_key, is_patient))
        write_cache(name, choices);
    arena_destroy(&temporary);
    if (!has_memory)
        return fail_memory(error);
    for (tuned_problem *problem = choices->first; problem; problem = problem->next)
        if (problem->verdict.is_timed || !problem->is_optional)
            record_choice(choices, problem);
    return SARD_OK;
}
