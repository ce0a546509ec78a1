#include "gpu/tactics/trial.h"

#include "base/checked.h"
#include "fuse/epilogue_code.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    PATTERN = 65521, /* inputs repeat after this many elements, which no tile size divides */
    WINDOW = 16384,  /* a large result is compared in windows, from its start to its end */
    WINDOWS = 8,
    SAMPLE_BYTES = WINDOWS * WINDOW * sizeof(float)
};

static size_t room_for(size_t size) {
    return (size_t)round_up((int64_t)size, DEVICE_ALIGNMENT) + RECORDING_SLACK;
}

static size_t largest_workspace(const tactic_table *choices, const gpu_matmul *work) {
    size_t largest = 0;
    tactic_for(choices->gpu, work, TACTIC_TILED)->accepts(choices->gpu, work, &largest);
    for (int tactic = 0; tactic < TACTIC_COUNT; tactic++) {
        for (int variant = 0; variant < tactic_variants(choices->gpu, work, tactic); variant++) {
            size_t needed = 0;
            tactic_choice choice = {.tactic = (uint8_t)tactic, .variant = (uint8_t)variant};
            if (tactic_table_offers(choices, work, choice, &needed) && needed > largest)
                largest = needed;
        }
    }
    return largest;
}

sard_status trial_open(trial *t, const tactic_table *choices, const tuned_problem *problem,
                       sard_error *error) {
    *t = (trial){.gpu = choices->gpu, .problem = problem, .work = problem->work, .error = error};
    const device *where = &t->gpu->base;
    size_t size = room_for(largest_workspace(choices, &t->work));
    for (int i = 0; i < MAX_POINTERS; i++)
        size += room_for(problem->operands[i].size);
    TRY(device_buffer_create(where, choices->memory.account, size, &t->block, error));
    char *next = t->block->data;
    for (int i = 0; i < MAX_POINTERS; i++) {
        const operand_extent *operand = &problem->operands[i];
        t->work.pointers[i] = operand->type == SARD_TYPE_UNKNOWN ? NULL : next - operand->first;
        next += room_for(operand->size);
    }
    t->work.workspace = next;
    return where->open_stream(where, NULL, &t->queue, error);
}

void trial_close(trial *t) {
    if (t->queue)
        t->gpu->base.close_stream(t->queue);
    if (t->graph)
        t->gpu->base.destroy_graph(&t->gpu->base, t->graph);
    buffer_release(t->block);
    buffer_release(t->host);
    buffer_release(t->samples);
    for (int i = 0; i < MAX_PROBES; i++)
        buffer_release(t->expected[i]);
}

sard_status trial_run(trial *t, tactic_choice choice) {
    if (t->graph)
        return t->gpu->base.replay(t->queue, t->graph, t->error);
    t->work.variant = choice.variant;
    return tactic_run(t->queue, choice.tactic, &t->work, NULL, t->error);
}

/* Data --------------------------------------------------------------------------------------- */

static char *start_of(const trial *t, int pointer) {
    return (char *)t->work.pointers[pointer] + t->problem->operands[pointer].first;
}

static int64_t count_of(const trial *t, int pointer) {
    const operand_extent *operand = &t->problem->operands[pointer];
    return operand->size > 0 ? (int64_t)(operand->size / type_size(operand->type)) : 0;
}

/* Floats are scaled to give sums of about 1, and integers are small. Attention gets values that
 * are larger, since it averages them. */
static double made_up_number(const trial *t, int pointer, uint32_t random) {
    sard_type type = t->problem->operands[pointer].type;
    if (type == SARD_BOOL)
        return random >> 29 != 0;
    if (!type_is_float(type))
        return (double)(random >> 29) - (type_in(type, TYPES_UNSIGNED) ? 0 : 4);
    double amplitude = t->work.is_attention ? pointer == 3 ? 4 : 2
                                            : sqrt(3 / sqrt(fmax(t->work.arguments.depth, 1)));
    return amplitude * (random * 0x1p-31 - 1);
}

/* Writes the first `count` elements of an operand, at most PATTERN: all `*special`, or made up. */
static sard_status write_start(trial *t, int pointer, int64_t count, const double *special) {
    sard_type type = t->problem->operands[pointer].type;
    uint32_t state = (uint32_t)pointer * 2654435761U;
    for (int64_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        double number = special ? *special : made_up_number(t, pointer, state);
        elements_write_float64(type, t->host->data, i, 1, &number);
    }
    return t->gpu->base.upload(t->queue, start_of(t, pointer), t->host->data,
                               type_bytes(type, count), t->error);
}

static sard_status fill(trial *t, int pointer) {
    const operand_extent *operand = &t->problem->operands[pointer];
    int64_t count = min_i64(count_of(t, pointer), PATTERN);
    TRY(write_start(t, pointer, count, NULL));
    char *start = start_of(t, pointer);
    for (size_t done = type_bytes(operand->type, count); done < operand->size; done *= 2)
        TRY(t->gpu->base.copy(t->queue, start + done, start,
                              done < operand->size - done ? done : operand->size - done, t->error));
    return SARD_OK;
}

/* An operation that a library may fuse stays, and none is replaced by one that it may fuse. So the
 * library uses the same kernel as in a run. */
static void simplify_epilogue(gpu_epilogue *epilogue) {
    for (gpu_epilogue_op *op = epilogue->ops; op < epilogue->ops + epilogue->count; op++) {
        if (op->code == EPILOGUE_ADD_SCALED || op->code == EPILOGUE_SCALE)
            op->alpha = op->alpha == 1 || op->alpha == 0 ? op->alpha : 0.5F;
        else if (op->code == EPILOGUE_CLAMP && !is_rectifier(op))
            op->alpha = -1000, op->beta = 1000;
        else if (op->code != EPILOGUE_ADD && op->code != EPILOGUE_CHECK_RANGE &&
                 !is_library_activation(op))
            op->code = op->operand >= 0 ? EPILOGUE_MULTIPLY : EPILOGUE_SOFTSIGN;
    }
}

/* Checking ----------------------------------------------------------------------------------- */

/* Special numbers at the start of an operand. */
typedef struct probe {
    int pointer;
    int64_t count;
    double number;
} probe;

/* Probe 0 changes nothing. The last two hide all the keys from a query, as masks do. */
static probe probe_at(const trial *t, int index) {
    sard_type mask = t->problem->operands[FIRST_SCORE_POINTER].type;
    double lowest = mask == SARD_FLOAT16 ? -65504 : mask == SARD_BFLOAT16 ? -0x1.FEp127 : -FLT_MAX;
    int64_t keys = min_i64(t->work.attention.keys, PATTERN);
    probe probes[MAX_PROBES] = {
        {.pointer = 1},
        {.pointer = 1, .count = 1, .number = NAN},
        {.pointer = 1, .count = 1, .number = INFINITY},
        {.pointer = FIRST_SCORE_POINTER, .count = keys, .number = -INFINITY},
        {.pointer = FIRST_SCORE_POINTER, .count = keys, .number = lowest}};
    probe chosen = probes[index];
    bool is_float = type_is_float(t->problem->operands[chosen.pointer].type);
    chosen.count = is_float ? min_i64(chosen.count, count_of(t, chosen.pointer)) : 0;
    return chosen;
}

static int64_t count_windows(const trial *t) {
    return min_i64(divide_up(count_of(t, 0), WINDOW), WINDOWS);
}

/* Runs a tactic and reads back samples of its result. All their bits are set beforehand. */
static sard_status sample(trial *t, tactic_choice choice, float *samples) {
    sard_type type = t->problem->operands[0].type;
    int64_t length = min_i64(count_of(t, 0), WINDOW), windows = count_windows(t);
    size_t size = type_bytes(type, length);
    char *places[WINDOWS];
    memset(t->host->data, 0xff, size);
    for (int64_t i = 0; i < windows; i++) {
        int64_t first = (count_of(t, 0) - length) * i / max_i64(windows - 1, 1);
        places[i] = start_of(t, 0) + type_bytes(type, first);
        TRY(t->gpu->base.upload(t->queue, places[i], t->host->data, size, t->error));
    }
    TRY(trial_run(t, choice));
    for (int64_t i = 0; i < windows; i++) {
        TRY(t->gpu->base.download(t->queue, t->host->data, places[i], size, t->error));
        elements_convert(SARD_FLOAT32, samples + i * length, type, t->host->data, length);
    }
    return SARD_OK;
}

static sard_status sample_expected(trial *t, tactic_choice judge, int index) {
    buffer *made;
    TRY(device_buffer_create(NULL, NULL, SAMPLE_BYTES, &made, t->error));
    sard_status status = sample(t, judge, made->data);
    if (status == SARD_OK)
        t->expected[index] = made;
    else
        buffer_release(made);
    return status;
}

static const tactic_choice tiled = {.tactic = TACTIC_TILED};

static sard_status start_with(trial *t, tactic_choice judge) {
    TRY(device_buffer_create(NULL, NULL, PATTERN * sizeof(double), &t->host, t->error));
    TRY(device_buffer_create(NULL, NULL, SAMPLE_BYTES, &t->samples, t->error));
    for (int i = 1; i < MAX_POINTERS; i++)
        if (count_of(t, i) > 0)
            TRY(fill(t, i));
    return sample_expected(t, judge, 0);
}

sard_status trial_start(trial *t) {
    simplify_epilogue(&t->work.arguments.epilogue);
    return start_with(t, tiled);
}

/* The narrowest of the factors and the result decides. */
static float relative_tolerance(const trial *t) {
    float tolerance = t->work.allows_tf32 ? 1e-2F : 1e-4F;
    for (int i = 0; i < 3; i++) {
        sard_type type = t->problem->operands[i].type;
        if (type != SARD_FLOAT32)
            tolerance = fmaxf(tolerance, type == SARD_BFLOAT16 ? 4e-2F : 1e-2F);
    }
    return tolerance;
}

static sard_status compare(const trial *t, int index) {
    const float *wanted = t->expected[index]->data, *got = t->samples->data;
    float tolerance = relative_tolerance(t);
    float rounding = type_is_float(t->problem->operands[0].type) ? 0 : 1;
    for (int64_t i = 0, count = count_windows(t) * min_i64(count_of(t, 0), WINDOW); i < count;
         i++) {
        bool agrees =
            isfinite(wanted[i])
                ? fabsf(got[i] - wanted[i]) <= rounding + tolerance * (1 + fabsf(wanted[i]))
                : got[i] == wanted[i] || (isnan(got[i]) && isnan(wanted[i]));
        if (!agrees)
            return fail(t->error, index > 0 ? SARD_UNSUPPORTED : SARD_PROVIDER_ERROR,
                        "it gives %g where the tiled kernel gives %g", got[i], wanted[i]);
    }
    return SARD_OK;
}

static sard_status check_probe(trial *t, tactic_choice choice, int index, bool *differs) {
    if (!t->expected[index])
        TRY(sample_expected(t, tiled, index));
    TRY(sample(t, choice, t->samples->data));
    sard_status status = compare(t, index);
    *differs = status != SARD_OK;
    return status;
}

sard_status trial_check(trial *t, tactic_choice choice, bool *differs) {
    TRY(check_probe(t, choice, 0, differs));
    for (int i = 1; is_library(tactic_for(t->gpu, &t->work, choice.tactic)) && i < MAX_PROBES;
         i++) {
        probe special = probe_at(t, i);
        if (special.count == 0)
            continue;
        TRY(write_start(t, special.pointer, special.count, &special.number));
        sard_status status = check_probe(t, choice, i, differs);
        TRY(write_start(t, special.pointer, special.count, NULL));
        TRY(status);
    }
    return SARD_OK;
}

sard_status trial_check_recording(trial *t, tactic_choice choice, const gpu_recording *recording) {
    const device *where = &t->gpu->base;
    TRY(start_with(t, choice));
    TRY(where->begin_graph(t->queue, t->error));
    sard_status status = t->gpu->add_library_work(
        t->queue, tactic_for(t->gpu, &t->work, choice.tactic), &t->work, recording, t->error);
    if (status != SARD_OK) {
        where->end_graph(t->queue, NULL, NULL);
        return status;
    }
    TRY(where->end_graph(t->queue, &t->graph, t->error));
    TRY(sample(t, choice, t->samples->data));
    if (compare(t, 0) != SARD_OK)
        return fail(t->error, SARD_UNSUPPORTED, "it gives another result at other addresses");
    return SARD_OK;
}
