#include "session/load/tactics.h"

#ifdef HAVE_GPU

#include "base/checked.h"
#include "base/log.h"
#include "engine/prepared.h"
#include "gpu/tactics/autotune.h"
#include "gpu/tactics/saved.h"
#include "plan/bind/rehearse.h"

#include <string.h>

/* One set of input shapes to tune for. */
typedef struct bucket {
    const shape_hint *hints; /* these count before the expected shapes */
    int64_t batch;           /* replaces the first axis, unless it is 0 or above the expected one */
    bool is_one_token;       /* the other axes of an input without a hint are 1 */
    bool is_optional;
} bucket;

typedef struct rehearsal {
    const program *prepared;
    const sard_options *options;
    tactic_table *choices;
    int64_t (*nominal)[MAX_RANK]; /* by input: the sizes before any bucket changed them */
    bool has_empty_caches;
    sard_error *error;
} rehearsal;

/* A decoder's mask must cover its key-value caches too, which nominal sizes do only if those are
 * empty. */
static int64_t size_in_bucket(const rehearsal *r, const bucket *sizes, int index, int axis) {
    const value *input = r->prepared->unit->main->inputs[index];
    int rank = input->facts.rank;
    const shape_hint *own = hint_find(sizes->hints, input->name, rank);
    const shape_hint *expected = hint_find(r->options->hints[HINT_EXPECTED], input->name, rank);
    int64_t nominal = r->nominal[index][axis];
    if (own)
        return own->shape[axis];
    if (axis == 0)
        return sizes->batch > 0 && (!expected || sizes->batch < nominal) ? sizes->batch : nominal;
    if (expected)
        return nominal;
    return r->has_empty_caches && rank >= 4 ? 0 : sizes->is_one_token ? 1 : nominal;
}

static sard_status rehearse(const rehearsal *r, bucket sizes, bool *fits) {
    module *unit = r->prepared->unit;
    for (int i = 0; i < unit->main->input_count; i++) {
        const tensor *facts = &unit->main->inputs[i]->facts;
        for (int axis = 0; axis < facts->rank; axis++)
            dim_set_nominal(&unit->dims, facts->shape[axis], size_in_bucket(r, &sizes, i, axis));
    }
    r->choices->is_optional = sizes.is_optional;
    return program_rehearse(r->prepared, fits, r->error);
}

/* The likeliest shapes come first, because time may run out. */
static sard_status rehearse_buckets(rehearsal *r, bool has_dynamic_axis) {
    static const int64_t batches[] = {32, 8, 1};
    bool fits;
    TRY(rehearse(r, (bucket){0}, &fits));
    if (!has_dynamic_axis)
        return SARD_OK;
    r->has_empty_caches = !fits;
    if (r->has_empty_caches) {
        TRY(rehearse(r, (bucket){.is_one_token = true}, &fits));
        TRY(rehearse(r, (bucket){0}, &fits));
    }
    shape_hint *const *hints = r->options->hints;
    for (int kind = HINT_SMALLEST; kind < HINT_KINDS; kind++)
        if (hints[kind])
            TRY(rehearse(r, (bucket){.hints = hints[kind]}, &fits));
    for (size_t i = 0; !hints[HINT_SMALLEST] && !hints[HINT_LARGEST] && i < COUNT_OF(batches); i++)
        TRY(rehearse(r, (bucket){.batch = batches[i], .is_optional = true}, &fits));
    return SARD_OK;
}

static sard_status collect(const program *prepared, const sard_options *options,
                           tactic_table *choices, sard_error *error) {
    const graph *main = prepared->unit->main;
    rehearsal r = {.prepared = prepared, .options = options, .choices = choices, .error = error};
    if (!(r.nominal = memory_allocate(NULL, (size_t)main->input_count * sizeof *r.nominal)))
        return fail_memory(error);
    bool has_dynamic_axis = false;
    for (int i = 0; i < main->input_count; i++) {
        const tensor *facts = &main->inputs[i]->facts;
        for (int axis = 0; axis < facts->rank; axis++) {
            r.nominal[i][axis] = dim_nominal(&prepared->unit->dims, facts->shape[axis]);
            has_dynamic_axis |= !dim_is_constant(facts->shape[axis]);
        }
    }
    choices->is_collecting = true;
    sard_status status = rehearse_buckets(&r, has_dynamic_axis);
    choices->is_collecting = false;
    memory_free(r.nominal);
    return status;
}

/* The section only saves time, so damage to it is no reason to refuse the engine. */
static span read_saved(container *engine) {
    span saved = {0};
    sard_error reason;
    if (engine && container_read(engine, container_next(engine, SECTION_TACTICS, NULL), &saved,
                                 &reason) != SARD_OK) {
        log_message(SARD_LOG_WARNING, "the engine's tactics are not used: %s", reason.message);
        saved = (span){0};
    }
    return saved;
}

sard_status model_choose_tactics(sard_model *model, const opened_source *opened,
                                 sard_error *error) {
    const gpu_device *gpu = (const gpu_device *)model->providers[0]->device;
    if (!gpu || !gpu->tactics)
        return SARD_OK;
    const sard_options *options = &opened->options;
    tactic_table *choices = model->accelerator.tactics = memory_allocate(NULL, sizeof *choices);
    if (!choices)
        return fail_memory(error);
    *choices = (tactic_table){.gpu = gpu,
                              .build = build_fingerprint,
                              .excluded = options->excluded_tactics,
                              .allows_tf32 = options->allows_tf32,
                              .may_capture = options->may_capture,
                              .memory.account = model->account,
                              .by_work.memory = &choices->memory,
                              .by_family.memory = &choices->memory};
    if (options->tactic_variant > 0) {
        choices->default_variant = (int)min_i64(options->tactic_variant, UINT8_MAX);
        return SARD_OK;
    }
    TRY(collect(model->prepared, options, choices, error));
    span saved = read_saved(opened->engine);
    return autotune_table(choices, saved.data, saved.size, options->records_packing, error);
}

void model_release_tactics(sard_model *model) {
    if (model->accelerator.tactics)
        tactic_table_destroy(model->accelerator.tactics);
    memory_free(model->accelerator.tactics);
    model->accelerator.tactics = NULL;
}

sard_status model_write_tactics(const sard_model *model, container_writer *writer,
                                sard_error *error) {
    const tactic_table *choices = model->accelerator.tactics;
    if (!choices || choices->count == 0)
        return SARD_OK;
    tactic_verdict *verdicts = verdicts_gather(choices);
    sard_status status = verdicts ? container_add(writer, SECTION_TACTICS, verdicts,
                                                  choices->count * sizeof *verdicts, error)
                                  : fail_memory(error);
    memory_free(verdicts);
    return status;
}

#else

sard_status model_choose_tactics(sard_model *model, const opened_source *opened,
                                 sard_error *error) {
    (void)model, (void)opened, (void)error;
    return SARD_OK;
}

void model_release_tactics(sard_model *model) {
    (void)model;
}

sard_status model_write_tactics(const sard_model *model, container_writer *writer,
                                sard_error *error) {
    (void)model, (void)writer, (void)error;
    return SARD_OK;
}

#endif
