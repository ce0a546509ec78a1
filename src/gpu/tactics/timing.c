/* Autotunes one problem. */
#include "base/log.h"
#include "base/os/machine.h"
#include "gpu/tactics/autotune.h"
#include "gpu/tactics/trial.h"

#include <math.h>

enum {
    MAX_CANDIDATES = 64,
    SHORT_RUNS = 4, /* a short kernel is repeated, to drown the cost of launching the graph */
    ROUNDS = 3,
    LONG_NANOSECONDS = 2000000 /* one measurement of this length is exact enough */
};

/* What a library's call costs outside a CUDA graph, where it also cuts the graph in two. */
#define CALL_MILLISECONDS 0.015F
/* A candidate must beat an earlier one by this factor, so that noise does not decide. */
#define MARGIN 1.02F

typedef struct candidate {
    tactic_choice choice;
    float milliseconds; /* infinite once it is dropped */
    bool is_library, is_checked;
} candidate;

typedef struct autotuner {
    const tactic_table *choices;
    tuned_problem *problem;
    trial data;
    int runs; /* in each measurement */
    candidate candidates[MAX_CANDIDATES];
    int count;
    bool has_failure;
    sard_error reason;
} autotuner;

/* Ties go to the earlier one, so the tiled kernel comes last. */
static void list_candidates(autotuner *t) {
    const gpu_matmul *work = &t->problem->work;
    for (int i = 1; i <= TACTIC_COUNT; i++) {
        int tactic = i % TACTIC_COUNT;
        for (int variant = 0; variant < tactic_variants(t->choices->gpu, work, tactic); variant++) {
            tactic_choice choice = {.tactic = (uint8_t)tactic, .variant = (uint8_t)variant};
            if (t->count < MAX_CANDIDATES && tactic_table_offers(t->choices, work, choice, NULL))
                t->candidates[t->count++] =
                    (candidate){.choice = choice,
                                .milliseconds = INFINITY,
                                .is_library = is_library(tactic_for(t->choices->gpu, work, tactic)),
                                .is_checked = tactic == TACTIC_TILED};
        }
    }
}

static void drop(autotuner *t, candidate *dropped, sard_status status) {
    dropped->milliseconds = INFINITY;
    bool is_expected = status == SARD_UNSUPPORTED;
    log_message(is_expected ? SARD_LOG_INFO : SARD_LOG_WARNING,
                "%s '%s': the tactic %s is dropped in variant %d: %s", t->problem->op_type,
                t->problem->node_name, tactic_names[dropped->choice.tactic],
                dropped->choice.variant, t->reason.message);
}

static sard_status build_graph(autotuner *t, tactic_choice choice, cuda_graph **result) {
    const device *where = &t->choices->gpu->base;
    TRY(where->begin_graph(t->data.queue, &t->reason));
    sard_status status = SARD_OK;
    for (int i = 0; status == SARD_OK && i < t->runs; i++)
        status = trial_run(&t->data, choice);
    sard_status ended =
        where->end_graph(t->data.queue, status == SARD_OK ? result : NULL, &t->reason);
    return status != SARD_OK ? status : ended;
}

static sard_status time_graph(autotuner *t, cuda_graph *graph, float *milliseconds) {
    const device *where = &t->choices->gpu->base;
    stream *queue = t->data.queue;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t start = clock_nanoseconds();
        float elapsed;
        TRY(where->mark(queue, MARK_START, &t->reason));
        TRY(where->replay(queue, graph, &t->reason));
        TRY(where->mark(queue, MARK_END, &t->reason));
        TRY(where->wait(queue, &t->reason));
        TRY(where->time_marks(queue, &elapsed, &t->reason));
        *milliseconds = fminf(*milliseconds, elapsed / (float)t->runs);
        if (clock_nanoseconds() - start > LONG_NANOSECONDS)
            break;
    }
    return SARD_OK;
}

/* Times the candidate in a CUDA graph, as it will run, which leaves out the cost of launches. */
static sard_status measure(autotuner *t, candidate *timed) {
    const device *where = &t->choices->gpu->base;
    if (timed->is_library) {
        TRY(trial_run(&t->data, timed->choice));
        TRY(where->wait(t->data.queue, &t->reason));
    }
    cuda_graph *graph;
    TRY(build_graph(t, timed->choice, &graph));
    sard_status status = time_graph(t, graph, &timed->milliseconds);
    where->destroy_graph(where, graph);
    return status;
}

static sard_status time_candidates(autotuner *t, int64_t deadline) {
    TRY(trial_start(&t->data));
    int64_t start = clock_nanoseconds();
    TRY(trial_run(&t->data, (tactic_choice){.tactic = TACTIC_TILED}));
    TRY(t->choices->gpu->base.wait(t->data.queue, &t->reason));
    t->runs = clock_nanoseconds() - start > LONG_NANOSECONDS ? 1 : SHORT_RUNS;
    for (candidate *each = t->candidates; each < t->candidates + t->count; each++) {
        if (each->choice.variant > 0 && clock_nanoseconds() > deadline)
            continue;
        sard_status status = measure(t, each);
        t->has_failure |= status != SARD_OK && status != SARD_UNSUPPORTED;
        if (status != SARD_OK)
            drop(t, each, status);
        else
            log_message(SARD_LOG_DEBUG, "%s '%s': the tactic %s takes %.4f ms in variant %d",
                        t->problem->op_type, t->problem->node_name,
                        tactic_names[each->choice.tactic], each->milliseconds,
                        each->choice.variant);
    }
    return SARD_OK;
}

/* At other sizes, a library suggests other kernels, which were neither checked nor recorded. Only
 * its variant 0, which fuses no activation, is safe there. */
static float cost_of(const autotuner *t, const candidate *each, bool is_nearby) {
    if (!is_nearby || !each->is_library)
        return each->milliseconds;
    if (each->choice.variant > 0 || t->problem->work.is_attention)
        return INFINITY;
    return each->milliseconds + (t->choices->may_capture ? 0 : CALL_MILLISECONDS);
}

/* Only a candidate that would win is checked. */
static tactic_choice choose_fastest(autotuner *t, bool is_nearby) {
    for (;;) {
        candidate *best = NULL;
        for (candidate *each = t->candidates; each < t->candidates + t->count; each++)
            if (cost_of(t, each, is_nearby) * MARGIN <
                (best ? cost_of(t, best, is_nearby) : INFINITY))
                best = each;
        if (!best)
            return (tactic_choice){.tactic = TACTIC_TILED};
        bool differs = false;
        sard_status status =
            best->is_checked ? SARD_OK : trial_check(&t->data, best->choice, &differs);
        best->is_checked = true;
        if (status == SARD_OK)
            return best->choice;
        t->has_failure |= !differs;
        if (differs && best->choice.variant == 0)
            t->problem->verdict.rejected |= (uint8_t)(1U << best->choice.tactic);
        drop(t, best, status);
    }
}

bool autotune_problem(const tactic_table *choices, tuned_problem *problem, int64_t deadline) {
    autotuner t = {.choices = choices, .problem = problem};
    list_candidates(&t);
    if (t.count == 0 || t.candidates[0].choice.tactic == TACTIC_TILED)
        return true;
    sard_status status = trial_open(&t.data, choices, problem, &t.reason);
    if (status == SARD_OK)
        status = time_candidates(&t, deadline);
    if (status == SARD_OK) {
        problem->verdict.exact = choose_fastest(&t, false);
        problem->verdict.nearby = choose_fastest(&t, true);
        problem->verdict.is_timed = true;
    }
    trial_close(&t.data);
    /* The model may well run without the memory for an optional size. */
    bool is_too_large = status == SARD_OUT_OF_MEMORY || status == SARD_MEMORY_LIMIT;
    if (is_too_large && !problem->is_optional) { /* a library's workspace might not fit a run */
        tactic_choice own = tactic_table_choose(choices, &problem->work, LIBRARY_TACTICS);
        problem->verdict = (tactic_verdict){.key = problem->verdict.key,
                                            .exact = own,
                                            .nearby = own,
                                            .rejected = LIBRARY_TACTICS,
                                            .is_timed = true};
    }
    if (status != SARD_OK)
        log_message(is_too_large && problem->is_optional ? SARD_LOG_INFO : SARD_LOG_WARNING,
                    "%s '%s': its tactics could not be tried: %s", problem->op_type,
                    problem->node_name, t.reason.message);
    return (status == SARD_OK || (is_too_large && problem->is_optional)) && !t.has_failure;
}
