#include "gpu/tactics/choices.h"

#include <math.h>
#include <string.h>

/* A variant, such as a tile size, is trusted for work within this factor of its bucket's. */
#define BUCKET_REACH 3

double work_flops(const gpu_matmul *work) {
    const matmul_arguments *p = &work->arguments;
    const attention_arguments *a = &work->attention;
    if (work->is_attention)
        return 2.0 * work->attention_batches * a->queries * a->keys * (a->depth + a->value_size);
    return 2.0 * p->batches.count * p->rows * p->columns * p->depth;
}

static void forget_sizes(gpu_window_axis *axis) {
    axis->input = axis->output = axis->pad = 0;
}

/* Hashes what stays the same when the inputs' shapes change. */
static uint64_t family_of(const gpu_matmul *work) {
    gpu_matmul rest = *work;
    matmul_arguments *p = &rest.arguments;
    p->rows = p->a_row_stride = 0;
    p->a_depth_stride = p->a_depth_stride == 1;
    p->batches = (gpu_space){.count = work->is_convolution ? p->batches.count : 0};
    memset(p->a_batch_strides, 0, sizeof p->a_batch_strides);
    memset(p->b_batch_strides, 0, sizeof p->b_batch_strides);
    forget_sizes(&p->window.depth);
    forget_sizes(&p->window.height);
    forget_sizes(&p->window.width);
    for (int i = 0; i < p->epilogue.count; i++)
        p->epilogue.ops[i].row_stride = 0;
    rest.attention = (attention_arguments){.depth = work->attention.depth,
                                           .value_size = work->attention.value_size,
                                           .matrices[1].type = work->attention.matrices[1].type};
    rest.attention_batches = 0;
    return hash_bytes(&rest, PROBLEM_BYTES, 0);
}

const tuned_problem *tactic_table_find(const tactic_table *choices, const gpu_matmul *work) {
    return table_find(&choices->by_work, work, PROBLEM_BYTES);
}

bool tactic_table_add(tactic_table *choices, const tuned_problem *problem) {
    if (tactic_table_find(choices, &problem->work))
        return true;
    tuned_problem *added = arena_copy(&choices->memory, problem, sizeof *problem);
    if (!added)
        return false;
    added->is_optional = choices->is_optional;
    added->family = family_of(&added->work);
    added->next_in_family = table_find(&choices->by_family, &added->family, sizeof added->family);
    *(choices->last ? &choices->last->next : &choices->first) = added;
    choices->last = added;
    choices->count++;
    return table_put(&choices->by_work, &added->work, PROBLEM_BYTES, added) &&
           table_put(&choices->by_family, &added->family, sizeof added->family, added);
}

void tactic_table_destroy(tactic_table *choices) {
    for (const tuned_problem *problem = choices->first; problem; problem = problem->next)
        if (problem->recording)
            choices->gpu->destroy_recording(choices->gpu, problem->recording);
    arena_destroy(&choices->memory);
}

bool tactic_table_offers(const tactic_table *choices, const gpu_matmul *work, tactic_choice choice,
                         size_t *workspace) {
    if (choice.tactic >= TACTIC_COUNT || choices->excluded >> choice.tactic & 1)
        return false;
    const gpu_tactic *tactic = tactic_for(choices->gpu, work, choice.tactic);
    gpu_matmul asked = *work;
    asked.variant = choice.variant;
    return tactic && (choice.variant == 0 || choice.variant < tactic->variant_count) &&
           tactic->accepts(choices->gpu, &asked, workspace ? workspace : &(size_t){0});
}

static const tuned_problem *find_nearest(const tactic_table *choices, const gpu_matmul *work,
                                         double *distance) {
    uint64_t family = family_of(work);
    const tuned_problem *nearest = NULL;
    *distance = INFINITY;
    for (const tuned_problem *each = table_find(&choices->by_family, &family, sizeof family); each;
         each = each->next_in_family) {
        double ratio = (work_flops(work) + 1) / (work_flops(&each->work) + 1);
        if (each->verdict.is_timed && fmax(ratio, 1 / ratio) < *distance) {
            *distance = fmax(ratio, 1 / ratio);
            nearest = each;
        }
    }
    return nearest;
}

/* The tiled kernel remains even if it is excluded: a verdict names it when all others failed. */
static bool suits(const tactic_table *choices, const gpu_matmul *work, tactic_choice choice,
                  unsigned avoided) {
    return choice.tactic == TACTIC_TILED ||
           (tactic_table_offers(choices, work, choice, NULL) && !(avoided >> choice.tactic & 1));
}

tactic_choice tactic_table_choose(const tactic_table *choices, const gpu_matmul *work,
                                  unsigned avoided) {
    const tuned_problem *known = tactic_table_find(choices, work);
    if (known && known->verdict.is_timed && suits(choices, work, known->verdict.exact, avoided))
        return known->verdict.exact;
    double distance;
    const tuned_problem *nearest = find_nearest(choices, work, &distance);
    if (nearest) {
        tactic_choice choice = nearest->verdict.nearby;
        if (distance <= BUCKET_REACH && suits(choices, work, choice, avoided))
            return choice;
        avoided |= nearest->verdict.rejected;
        choice.variant = 0;
        if (choice.tactic != TACTIC_TILED && suits(choices, work, choice, avoided))
            return choice;
    }
    /* Sard's own kernels come before the libraries, since any CUDA graph can hold them. A library's
     * attention is used only where it was checked. */
    for (int tactic = TACTIC_MMA; tactic < TACTIC_COUNT; tactic++) {
        tactic_choice choice = {.tactic = (uint8_t)tactic,
                                .variant = (uint8_t)choices->default_variant};
        bool needs_check = work->is_attention && tactic != TACTIC_MMA && !choices->is_forced;
        if (!needs_check && suits(choices, work, choice, avoided))
            return choice;
    }
    return (tactic_choice){.tactic = TACTIC_TILED};
}
