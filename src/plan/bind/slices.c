#include "plan/bind/slices.h"

#include "ops/core/invoke.h"

#include <math.h>

enum {
    CACHED_BYTES = 4 << 20, /* about one core's share of the last-level cache */
    LEAST_ROUNDS = 4        /* of slices for each thread, so that a slow one holds up little */
};

/* Work that depends on no row is repeated in each slice. It may add this much. */
#define MOST_EXTRA_FLOPS 1.01
#define MOST_EXTRA_BYTES 1.25

typedef struct plan_cost {
    double flops, bytes; /* the bytes of all its intermediate tensors */
} plan_cost;

static plan_cost cost_of(const plan *bound) {
    plan_cost cost = {0};
    for (const task *work = bound->tasks; work; work = work->next)
        cost.flops += work->flops;
    for (const storage *memory = bound->storages; memory; memory = memory->next)
        if (memory->place == PLACE_SLAB &&
            !(bound->worker_space && bound->worker_space->storage == memory))
            cost.bytes += (double)memory->size;
    return cost;
}

static bool can_cut(const tensor *t, int64_t rows) {
    return t->rank > 0 && t->shape[0] == rows && tensor_count(t) > 0 &&
           !type_in(t->type, TYPES_PACKED | TYPE(STRING));
}

/* The number of rows in the batch, or 0 if the plan must run whole. */
static int64_t count_rows(const bind_request *request, const plan *whole) {
    const stage *current = request->stage;
    if (request->owner->stage_count != 1 || current->input_count == 0 || whole->growths ||
        whole->slacks || whole->journal)
        return 0;
    int64_t rows = whole->inputs[0]->view.shape[0];
    for (int i = 0; i < current->input_count; i++) {
        /* A model that fixes its batch may have that size in its constants. */
        const tensor *facts = &current->inputs[i].value->facts;
        if (current->inputs[i].is_key || !can_cut(&whole->inputs[i]->view, rows) ||
            facts->rank < 1 || dim_is_constant(facts->shape[0]))
            return 0;
    }
    for (int i = 0; i < current->output_count; i++)
        if (whole->outputs[i]->shares_past || !can_cut(&whole->outputs[i]->view, rows))
            return 0;
    /* A recurrent layer reads its weights in every time step, and so gains from every row. */
    for (int i = 0; i < current->step_count; i++)
        if (current->steps[i]->nodes[0]->op->rows == ROWS_RECURRENT)
            return 0;
    return rows;
}

/* A slice fills the cache. It is larger if the weights, which each slice reads again, would
 * otherwise outweigh the activations that it keeps there. */
static double rows_for_slice(const program *prepared, const plan *whole, int64_t rows) {
    double weights = 0;
    for (size_t i = 0; i < prepared->weight_count; i++)
        weights += (double)prepared->weights[i].size;
    double cached = floor((double)rows * CACHED_BYTES / (double)whole->slab_size);
    return fmax(fmax(cached, 1), ceil((double)rows * weights / fmax(cost_of(whole).bytes, 1)));
}

/* Binds the stage for the first rows of its inputs. */
static sard_status bind_rows(const bind_request *request, int64_t rows, op_runtime *runtime,
                             plan **result) {
    int slots = request->owner->slot_count;
    tensor *frame = memory_allocate(runtime->account, (size_t)slots * sizeof *frame);
    if (!frame)
        return fail_memory(request->error);
    for (int i = 0; i < request->stage->input_count; i++) {
        int slot = request->stage->inputs[i].slot;
        frame[slot] = request->frame[slot];
        frame[slot].shape[0] = rows;
    }
    bind_request part = *request;
    part.frame = frame;
    part.runtime = runtime;
    part.output_buffers = NULL;
    part.grows = false;
    sard_status status = plan_bind(&part, result);
    memory_free(frame);
    return status;
}

/* An engine's claim that its rows are independent is not trusted with the bounds of a tensor. */
static bool writes_rows(const stage *current, const plan *whole, const plan *part, int64_t rows) {
    for (int i = 0; i < current->output_count; i++) {
        tensor expected = whole->outputs[i]->view;
        expected.shape[0] = rows;
        if (part->outputs[i]->view.type != expected.type ||
            !tensor_same_shape(&part->outputs[i]->view, &expected))
            return false;
    }
    return true;
}

static bool repeats_little(const plan *whole, const plan *part, double parts) {
    plan_cost all = cost_of(whole), each = cost_of(part);
    return each.flops * parts <= all.flops * MOST_EXTRA_FLOPS &&
           each.bytes * parts <= all.bytes * MOST_EXTRA_BYTES;
}

/* Gives SARD_INVALID_MODEL, or another error of binding, if the batch must run whole after all. */
static sard_status bind_slices(const bind_request *request, const plan *whole, int64_t rows,
                               slices *sliced) {
    allocator *account = request->runtime->account;
    for (slice_lane *lane = sliced->lanes; lane < sliced->lanes + sliced->lane_count; lane++) {
        lane->pool.threads = 1;
        lane->runtime = (op_runtime){.account = account,
                                     .pool = &lane->pool,
                                     .scratch.account = account,
                                     .strings.account = account};
        TRY(bind_rows(request, sliced->rows, &lane->runtime, &lane->bound));
        if (!writes_rows(request->stage, whole, lane->bound, sliced->rows) ||
            !repeats_little(whole, lane->bound, (double)rows / (double)sliced->rows))
            return SARD_INVALID_MODEL;
    }
    int64_t rest = rows - sliced->count * sliced->rows;
    if (rest == 0)
        return SARD_OK;
    TRY(bind_rows(request, rest, request->runtime, &sliced->rest));
    return writes_rows(request->stage, whole, sliced->rest, rest) ? SARD_OK : SARD_INVALID_MODEL;
}

static sard_status add_slices(const bind_request *request, plan *whole) {
    int threads = request->runtime->pool->threads;
    int64_t rows = whole->slab_size > CACHED_BYTES ? count_rows(request, whole) : 0;
    double slice_rows = rows > 0 ? rows_for_slice(request->prepared, whole, rows) : 1;
    if (slice_rows * threads * LEAST_ROUNDS > (double)rows)
        return SARD_OK;
    slices *sliced =
        arena_allocate(&whole->memory, sizeof *sliced + (size_t)threads * sizeof(slice_lane));
    if (!sliced)
        return fail_memory(request->error);
    sliced->rows = (int64_t)slice_rows;
    sliced->count = rows / (sliced->rows * threads) * threads;
    sliced->lane_count = threads;
    sard_status status = bind_slices(request, whole, rows, sliced);
    if (status != SARD_OK) {
        slices_destroy(sliced);
        bool is_refusal = status == SARD_INVALID_MODEL || status == SARD_INVALID_ARGUMENT;
        return is_refusal ? SARD_OK : status;
    }
    whole->slices = sliced;
    whole->slab_size = size_multiply(sliced->lanes[0].bound->slab_size, (size_t)threads);
    if (sliced->rest && sliced->rest->slab_size > whole->slab_size)
        whole->slab_size = sliced->rest->slab_size;
    return SARD_OK;
}

sard_status plan_bind_sliced(const bind_request *request, plan **result) {
    plan *whole;
    TRY(plan_bind(request, &whole));
    sard_status status = add_slices(request, whole);
    if (status == SARD_OK)
        *result = whole;
    else
        plan_destroy(whole);
    return status;
}

void slices_destroy(slices *sliced) {
    for (int i = 0; sliced && i < sliced->lane_count; i++) {
        if (sliced->lanes[i].bound)
            plan_destroy(sliced->lanes[i].bound);
        op_runtime_destroy(&sliced->lanes[i].runtime);
    }
    if (sliced && sliced->rest)
        plan_destroy(sliced->rest);
}
