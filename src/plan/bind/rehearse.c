#include "plan/bind/rehearse.h"

#include "ops/core/invoke.h"
#include "plan/bind/plan.h"

/* Stands for a size that depends on data. */
#define UNKNOWN_SIZE 64

static bool make_nominal(const dim_table *dims, const stage_value *entering, tensor *result) {
    const tensor *facts = &entering->value->facts;
    if (entering->is_key || facts->kind != SARD_KIND_TENSOR || facts->type == SARD_TYPE_UNKNOWN ||
        facts->rank < 0)
        return false;
    *result = (tensor){.type = facts->type, .rank = facts->rank};
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t size = dim_nominal(dims, facts->shape[axis]);
        result->shape[axis] = size < 0 ? UNKNOWN_SIZE : size;
    }
    if (shape_check(result->rank, result->shape, SARD_INVALID_ARGUMENT, NULL) != SARD_OK)
        return false;
    tensor_set_dense_strides(result);
    return true;
}

static bool rehearse_stage(const bind_request *request, tensor *frame) {
    const stage *current = request->stage;
    for (int i = 0; i < current->input_count; i++)
        if (!make_nominal(&request->prepared->unit->dims, &current->inputs[i],
                          &frame[current->inputs[i].slot]))
            return true;
    plan *bound;
    if (plan_bind(request, &bound) != SARD_OK)
        return false;
    plan_destroy(bound);
    return true;
}

sard_status program_rehearse(const program *prepared, bool *fits, sard_error *error) {
    allocator *account = prepared->unit->memory.account;
    thread_pool pool = {.threads = 1};
    op_runtime runtime = {
        .account = account, .pool = &pool, .scratch.account = account, .strings.account = account};
    arena memory = {.account = account};
    sard_status status = SARD_OK;
    sard_error ignored;
    *fits = true;
    for (const subgraph_plan *sub = prepared->subgraphs; sub && status == SARD_OK;
         sub = sub->next) {
        tensor *frame = arena_array(&memory, (size_t)sub->slot_count, sizeof *frame);
        bind_request request = {
            .prepared = prepared,
            .owner = sub,
            .frame = frame,
            .operands = arena_array(&memory, (size_t)sub->source->value_count, sizeof(operand *)),
            .runtime = &runtime,
            .error = &ignored,
            .is_rehearsal = true};
        if (!frame || !request.operands)
            status = fail_memory(error);
        for (int i = 0; status == SARD_OK && i < sub->stage_count; i++) {
            request.stage = &sub->stages[i];
            *fits &= request.stage->is_dynamic || rehearse_stage(&request, frame);
        }
        arena_reset(&memory);
    }
    arena_destroy(&memory);
    op_runtime_destroy(&runtime);
    return status;
}
