/* Grouped heads in decoding: the heads of a group become the queries of one batch. */
#include "fuse/attention.h"

/* The last axis along which the batches differ. */
static int head_axis(const matrices *m) {
    int axis = MAX_BATCH_RANK - 1;
    while (axis > 0 && m->batch_shape[axis] == 1)
        axis--;
    return axis;
}

static bool divides(const matrices *m, int64_t group) {
    return !m->source || m->batch_shape[head_axis(m)] % group == 0;
}

static int64_t shared_by(const matrices *m) {
    return m->batch_strides[head_axis(m)] == 0 ? m->batch_shape[head_axis(m)] : 1;
}

int64_t attention_group_size(const attention_problem *p) {
    int64_t group = shared_by(&p->key);
    while (shared_by(&p->key) % group != 0 || shared_by(&p->value) % group != 0 ||
           p->heads % group != 0)
        group--;
    return group;
}

static bool can_join(const attention_problem *p, int64_t group) {
    bool can = attention_group_size(p) % group == 0 && divides(&p->query, group) &&
               divides(&p->output, group) && divides(&p->sinks, group);
    for (int i = 0; i < p->score_op_count; i++)
        can &=
            divides(&p->score_ops[i].operand, group) && divides(&p->score_ops[i].condition, group);
    return can;
}

/* Returns the stride between the batches of a group. */
static int64_t join_batches(matrices *m, int64_t group) {
    int axis = head_axis(m);
    int64_t stride = m->batch_strides[axis];
    m->batch_shape[axis] /= group;
    m->batch_strides[axis] *= group;
    return stride;
}

static void join_as_rows(matrices *m, int64_t group) {
    m->row_stride = join_batches(m, group);
}

/* Chooses the group size with which the last thread ends soonest. A batch costs
 * about as much to read as two more queries would. */
static int64_t choose_group(const attention_problem *p, int threads) {
    int64_t best = 1, least_cost = 3 * divide_up(p->batches, threads);
    for (int64_t group = 2; group <= FEW_QUERIES; group++) {
        int64_t cost = (2 + group) * divide_up(p->batches / group, threads);
        if (cost < least_cost && can_join(p, group)) {
            best = group;
            least_cost = cost;
        }
    }
    return best;
}

void attention_join_heads(attention_problem *p, int threads) {
    int64_t group = p->queries == 1 ? choose_group(p, threads) : 1;
    if (group == 1)
        return;
    join_batches(&p->key, group);
    join_batches(&p->value, group);
    join_as_rows(&p->query, group);
    join_as_rows(&p->output, group);
    join_as_rows(&p->sinks, group);
    for (int i = 0; i < p->score_op_count; i++) {
        join_as_rows(&p->score_ops[i].operand, group);
        join_as_rows(&p->score_ops[i].condition, group);
    }
    if (p->is_causal)
        p->keys = min_i64(p->keys, p->past_keys + 1);
    p->is_causal = false;
    p->queries = group;
    p->batches /= group;
    p->heads /= group;
}
