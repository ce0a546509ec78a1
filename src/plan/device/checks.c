#include "plan/device/checks.h"

#include "ops/core/invoke.h"

static sard_status describe_fault(const index_check *check, const index_fault *fault,
                                  sard_error *error) {
    if (check->is_overflow)
        return fail(error, SARD_INVALID_ARGUMENT, "a value does not fit float16");
    if (check->subject)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s is %" PRId64 ", which is out of range: it must be from 0 to %d",
                    check->subject, fault->index, (int)fault->size);
    if (fault->size == FAULT_OF_DIVISION)
        return fail(error, SARD_INVALID_ARGUMENT, "an integer is divided by zero");
    return fail(error, SARD_INVALID_ARGUMENT,
                "index %" PRId64 " is out of range for an axis of size %d", fault->index,
                (int)fault->size);
}

sard_status checks_report(const plan *bound, sard_error *error) {
    sard_status status = SARD_OK;
    /* The list has the latest first, and the earliest is the one to name. */
    for (const index_check *check = bound->checks; check; check = check->next) {
        const index_fault *fault = &bound->faults_seen[check->number];
        if (fault->is_set && !check->is_overflow)
            status = op_blame(check->node, describe_fault(check, fault, error), error);
    }
    return status;
}

const node *checks_first_overflow(const plan *bound) {
    const node *first = NULL;
    for (const index_check *check = bound->checks; check; check = check->next)
        if (check->is_overflow && bound->faults_seen[check->number].is_set)
            first = check->node;
    return first;
}

bool checks_suit_guard(const plan *bound, const stage *current) {
    bool shows = false;
    for (int i = 0; i < current->output_count; i++) {
        const operand *output = bound->outputs[i];
        if (!output->view.device || !type_in(output->view.type, TYPES_FLOAT) ||
            output->storage->is_updated_in_place || output->shares_past)
            return false;
        shows |= tensor_count(&output->view) > 0;
    }
    return shows;
}

sard_status checks_guard(plan *bound, const stage *current, stream *queue, sard_error *error) {
    static atomic_uint guarded_plans;
    if (!bound->guard_number)
        bound->guard_number = (int32_t)(guarded_plans++ % INT32_MAX) + 1;
    /* An operand starts with its view. */
    fault_guard work = {.faults = bound->faults->view.data,
                        .fault_count = bound->checks->number + 1,
                        .plan = bound->guard_number,
                        .outputs = (const tensor *const *)bound->outputs,
                        .output_count = current->output_count};
    return queue->owner->guard(queue, &work, error);
}

sard_status checks_take_report(stream *queue, const plan *cached, bool *is_overflow,
                               sard_error *error) {
    int32_t number = queue->report ? queue->report->plan : 0;
    if (!number)
        return SARD_OK;
    atomic_thread_fence(memory_order_acquire);
    fault_report report = *queue->report;
    atomic_thread_fence(memory_order_release);
    queue->report->plan = 0;
    while (cached && cached->guard_number != number)
        cached = cached->next_in_cache;
    const index_check *check = cached ? cached->checks : NULL;
    while (check && check->number != report.check)
        check = check->next;
    *is_overflow = check && check->is_overflow;
    if (!check)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "an index is out of range, or a value does not fit float16");
    return op_blame(check->node, describe_fault(check, &report.fault, error), error);
}
