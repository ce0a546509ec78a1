#include "session/inputs/generated_text.h"

#include "ops/generate/random.h"
#include "plan/run/executor.h"
#include "quantize/trial.h"
#include "session/inputs/inputs.h"
#include "session/inputs/roles.h"
#include "session/run/handle.h"

#include <math.h>

/* Several texts at once take hardly longer than one. */
#define TEXTS 6
#define LENGTH 40
#define LEAST_LENGTH 8

/* A text starts with one of the first tokens of the vocabulary, which are the commonest. */
#define COMMON_TOKENS 2000

typedef struct generator {
    const module *unit;
    language_model model;
    role *roles;
    tensor **feeds;
    tensor *outputs;
    uint64_t seed;
    int64_t count, length;
    double texts[TEXTS][LENGTH];
    sard_error *error;
} generator;

static language_model describe(const module *unit, const role *roles) {
    language_model found = {.tokens = -1, .logits = -1};
    bool has_cache = false, needs_more = false;
    for (int i = 0; i < unit->main->input_count; i++) {
        has_cache |= roles[i].kind == ROLE_CACHE;
        if (roles[i].kind == ROLE_TOKENS)
            found.tokens = i;
        else
            needs_more |= !role_is_derived(roles[i].kind);
    }
    for (int i = 0; found.tokens >= 0 && i < unit->main->results->input_count; i++) {
        const tensor *output = &unit->main->results->inputs[i]->facts;
        const sard_port *port = &unit->inputs[found.tokens];
        found.vocabulary = roles[found.tokens].bound;
        if (output->kind != SARD_KIND_TENSOR || output->type != SARD_FLOAT32 || output->rank < 2 ||
            output->shape[output->rank - 1] != found.vocabulary)
            continue;
        found.logits = i;
        found.generates = has_cache && !needs_more && port->rank == 2 && port->shape[1] < 0 &&
                          port->shape[0] <= TEXTS && port->shape[0] != 0;
        return found;
    }
    return (language_model){.tokens = -1, .logits = -1};
}

static role *find_roles(const module *unit, arena *memory) {
    role *roles = arena_array(memory, (size_t)unit->main->input_count, sizeof *roles);
    if (roles)
        roles_find(unit, roles);
    return roles;
}

sard_status language_model_find(const module *unit, language_model *result, sard_error *error) {
    arena memory = {0};
    const role *roles = find_roles(unit, &memory);
    if (roles)
        *result = describe(unit, roles);
    arena_destroy(&memory);
    return roles ? SARD_OK : fail_memory(error);
}

/* Makes a tensor of the texts' tokens from `first` on. */
static sard_status make_tokens(const generator *g, int64_t first, tensor **result) {
    int64_t length = g->length - first;
    tensor tokens = {
        .type = g->unit->inputs[g->model.tokens].type, .rank = 2, .shape = {g->count, length}};
    TRY(tensor_allocate(&tokens, NULL, g->error));
    for (int64_t text = 0; text < g->count; text++)
        elements_write_float64(tokens.type, tokens.data, text * length, length,
                               &g->texts[text][first]);
    return tensor_to_handle(&tokens, result, g->error);
}

/* Draws from the softmax of the logits, for a number `unit` in [0, 1). */
static double draw_token(const float *logits, int64_t count, int64_t stride, double unit) {
    float peak = -INFINITY;
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        peak = logits[i * stride] > peak ? logits[i * stride] : peak;
    for (int64_t i = 0; i < count; i++)
        total += expf(logits[i * stride] - peak);
    int64_t token = 0;
    for (total *= unit; token + 1 < count; token++)
        if (!((total -= expf(logits[token * stride] - peak)) > 0))
            break;
    return (double)token;
}

/* Exporters list the presents in the order of their pasts. */
static sard_status keep_caches(generator *g) {
    size_t next = 0;
    for (int i = 0; i < g->unit->main->input_count; i++) {
        const sard_port *past = &g->unit->inputs[i];
        while (g->roles[i].kind == ROLE_CACHE && !g->feeds[i]) {
            if (next == g->unit->output_count)
                return fail(g->error, SARD_UNSUPPORTED, "no output continues '%s'", past->name);
            tensor *output = &g->outputs[next++];
            if (output != &g->outputs[g->model.logits] && output->kind == SARD_KIND_TENSOR &&
                output->rank == past->rank && output->type == past->type) {
                tensor present = tensor_share(output);
                TRY(tensor_to_handle(&present, &g->feeds[i], g->error));
            }
        }
    }
    return SARD_OK;
}

static void release_feeds(generator *g) {
    for (int i = 0; i < g->unit->main->input_count; i++) {
        handle_destroy(g->feeds[i]);
        g->feeds[i] = NULL;
    }
}

static sard_status add_token(generator *g, executor *runner) {
    TRY(make_tokens(g, g->length - 1, &g->feeds[g->model.tokens]));
    TRY(inputs_complete_missing(g->unit, NULL, false, g->feeds, NULL, g->error));
    for (int i = 0; i < g->unit->main->input_count; i++)
        if (!g->feeds[i])
            return fail(g->error, SARD_UNSUPPORTED, "'%s' is unknown", g->unit->inputs[i].name);
    TRY(executor_run(runner, (const tensor *const *)g->feeds, NULL, g->outputs, g->error));
    release_feeds(g);
    const tensor *logits = &g->outputs[g->model.logits];
    sard_status status = SARD_OK;
    if (logits->shape[0] != g->count || tensor_count(logits) != g->count * g->model.vocabulary)
        status = fail(g->error, SARD_UNSUPPORTED, "the logits have shape %s", SHAPE_OF(logits));
    for (int64_t text = 0; text < g->count && status == SARD_OK; text++)
        g->texts[text][g->length] = draw_token(
            (const float *)logits->data + text * logits->strides[0], g->model.vocabulary,
            logits->strides[logits->rank - 1], random_unit(g->seed, text * LENGTH + g->length));
    if (status == SARD_OK)
        status = keep_caches(g);
    g->length += status == SARD_OK;
    for (size_t i = 0; i < g->unit->output_count; i++)
        tensor_release(&g->outputs[i]);
    return status;
}

/* A model with few positions refuses a later token, and its texts end before that one. */
static sard_status generate(generator *g, const program *prepared, thread_pool *pool) {
    int64_t fixed = g->unit->inputs[g->model.tokens].shape[0];
    g->count = fixed > 0 ? fixed : TEXTS;
    g->length = 1;
    for (int64_t text = 0; text < g->count; text++)
        g->texts[text][0] = floor(random_unit(g->seed, text * LENGTH) *
                                  (double)min_i64(g->model.vocabulary, COMMON_TOKENS));
    profile unused = {0};
    executor *runner = NULL;
    sard_status status = executor_create(prepared, pool, &unused, &runner, g->error);
    while (status == SARD_OK && g->length < LENGTH) {
        thread_pool_start(pool);
        status = add_token(g, runner);
    }
    g->length--;
    release_feeds(g);
    executor_destroy(runner);
    return trial_must_stop(status) ? status : SARD_OK;
}

sard_status inputs_generate_text(const program *prepared, thread_pool *pool, uint64_t seed,
                                 tensor **inputs, const char **notes, sard_error *error) {
    const module *unit = prepared->unit;
    arena memory = {0};
    generator g = {.unit = unit,
                   .roles = find_roles(unit, &memory),
                   .feeds = (tensor **)arena_array(&memory, unit->input_count, sizeof(tensor *)),
                   .outputs = arena_array(&memory, unit->output_count, sizeof(tensor)),
                   .seed = seed,
                   .error = error};
    sard_status status = g.roles && g.feeds && g.outputs ? SARD_OK : fail_memory(error);
    if (status == SARD_OK)
        g.model = describe(unit, g.roles);
    if (g.model.generates && !inputs[g.model.tokens])
        status = generate(&g, prepared, pool);
    bool has_text = status == SARD_OK && g.length >= LEAST_LENGTH;
    if (has_text)
        status = make_tokens(&g, 0, &inputs[g.model.tokens]);
    if (has_text && status == SARD_OK && notes)
        notes[g.model.tokens] = "text that the model generated";
    arena_destroy(&memory);
    return status;
}
