#include "cpu/attention/cache_update.h"

#include "cpu/attention/cache_kernels.h"
#include "cpu/elementwise/typed_kernels.h"
#include "cpu/steps.h"
#include "ops/transformer/attention.h"

#include <string.h>

/* A worker has room for one head in floats, and after that for one in doubles. */
static int64_t padded_head(const attention_problem *p) {
    return round_up(max_i64(p->depth, p->value_size), TYPED_BLOCK);
}

size_t cache_update_space(const attention_problem *p) {
    return (size_t)padded_head(p) * (sizeof(float) + sizeof(double));
}

static char *row_at(const tensor *t, int64_t sample, int64_t head, int64_t token) {
    return (char *)t->data + heads_offset(t, sample, head, token) * (int64_t)type_size(t->type);
}

static size_t row_bytes(const tensor *t) {
    return (size_t)t->shape[3] * type_size(t->type);
}

/* Returns `x` if the head needs no encoding, and else `y`, to which it has been written. */
static const float *encode(const attention_task *task, int role, int64_t table_row, const float *x,
                           float *y) {
    const head_encoding *encoding = &task->problem.update.encoding;
    const struct cache_kernels *kernels = KERNELS(cache, task->cpu);
    int64_t size = task->problem.depth;
    if (encoding->norms[role]) {
        kernels->normalize(x, size, encoding->norms[role]->data, encoding->epsilons[role], y);
        x = y;
    }
    if (!encoding->cosines)
        return x;
    int64_t pairs = encoding->cosines->shape[1];
    kernels->rotate(x, (const float *)encoding->cosines->data + table_row * pairs,
                    (const float *)encoding->sines->data + table_row * pairs, pairs,
                    encoding->is_interleaved, y);
    if (x != y && 2 * pairs < size)
        memcpy(y + 2 * pairs, x + 2 * pairs, (size_t)(size - 2 * pairs) * sizeof *y);
    return y;
}

/* Stores a float32 head in a narrower cache. It may be in `spare` already. */
static void store_narrow(const attention_task *task, const cache_half *half, int64_t head,
                         const float *x, float *spare, char *to) {
    int64_t size = half->recent->shape[3], padded = padded_head(&task->problem);
    double *converted = (double *)(spare + padded);
    if (half->scales) {
        int64_t step = tensor_count(half->scales) > 1;
        const float *scales = (const float *)half->scales->data + head * size * step;
        for (int64_t i = 0; i < size; i++)
            converted[i] = x[i] / scales[i * step];
        write_cached(half->cache->type, to, 0, size, converted);
        return;
    }
    memmove(spare, x, (size_t)size * sizeof *x);
    memset(spare + size, 0, (size_t)(padded - size) * sizeof *x);
    typed_operation rounding = {
        .code = TYPED_CAST, .type = SARD_FLOAT32, .result_type = half->cache->type};
    KERNELS(cast, task->cpu)
        ->apply(&rounding, converted, spare, spare, spare, padded / TYPED_BLOCK);
    memcpy(to, converted, row_bytes(half->cache));
}

static void store_head(const attention_task *task, const cache_half *half, int64_t head,
                       const void *x, float *spare, char *to) {
    if (half->cache->type == half->recent->type)
        memcpy(to, x, row_bytes(half->cache));
    else
        store_narrow(task, half, head, x, spare, to);
}

static void update_token(const attention_task *task, int64_t sample, int64_t token, float *spare) {
    const attention_problem *p = &task->problem;
    const cache_update *update = &p->update;
    sample_span span = attention_span(p, sample);
    int64_t table_row =
        update->encoding.cosines ? rotary_row(&p->lengths, &update->encoding, sample, token) : 0;
    for (int64_t head = 0; update->query && head < update->query->shape[1]; head++)
        encode(task, ATTENTION_QUERY, table_row,
               (const float *)row_at(update->query, sample, head, token),
               (float *)row_at(update->encoded_query, sample, head, token));
    for (int64_t head = 0; token < span.added && head < p->key_heads; head++) {
        const void *key = row_at(update->keys.recent, sample, head, token);
        if (update->keys.recent->type == SARD_FLOAT32)
            key = encode(task, ATTENTION_KEY, table_row, key, spare);
        store_head(task, &update->keys, head, key, spare,
                   row_at(update->keys.cache, sample, head, span.start + token));
        store_head(task, &update->values, head, row_at(update->values.recent, sample, head, token),
                   spare, row_at(update->values.cache, sample, head, span.start + token));
    }
}

static int64_t token_count(const cache_update *update) {
    const tensor *heads = update->query ? update->query : update->keys.recent;
    return heads ? heads->shape[2] : 0;
}

static void update_tokens(const void *arguments, int64_t begin, int64_t end, int worker) {
    const attention_task *task = arguments;
    int64_t tokens = token_count(&task->problem.update);
    for (int64_t index = begin; index < end; index++)
        update_token(task, index / tokens, index % tokens, worker_memory(task->scratch, worker));
}

/* Moves one head's slots that stay to the start of the present, and clears what follows the new
 * ones. The slots of a cache that needs either are adjacent. */
static void settle_head(const attention_problem *p, const cache_half *half, int64_t index) {
    int64_t sample = index / p->key_heads, head = index % p->key_heads;
    sample_span span = attention_span(p, sample);
    const tensor *present = half->retained ? half->retained : half->cache;
    int64_t filled = span.start + span.added - (half->retained ? span.dropped : 0);
    if (half->retained || (span.dropped > 0 && p->lengths.new_keys == 1))
        memmove(row_at(present, sample, head, 0), row_at(half->cache, sample, head, span.dropped),
                (size_t)(half->retained ? filled : span.start) * row_bytes(present));
    if (half->clears_rest)
        memset(row_at(present, sample, head, filled), 0,
               (size_t)(present->shape[2] - filled) * row_bytes(present));
}

typedef struct settling {
    const attention_problem *problem;
    bool is_after; /* the attention */
} settling;

static void settle_heads(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const settling *job = arguments;
    const cache_half *halves[] = {&job->problem->update.keys, &job->problem->update.values};
    for (int64_t index = begin; index < end; index++)
        for (size_t i = 0; i < COUNT_OF(halves); i++)
            if ((halves[i]->retained != NULL) == job->is_after)
                settle_head(job->problem, halves[i], index);
}

static void settle(const attention_problem *p, thread_pool *pool, bool is_after) {
    const tensor *cache = p->update.keys.cache;
    int64_t heads = cache->shape[0] * cache->shape[1];
    /* Most steps move nothing, and clear at most the slots after the first sample's keys. */
    sample_span span = attention_span(p, 0);
    int64_t slots = p->update.keys.clears_rest ? cache->shape[2] - span.keys : 0;
    if (is_after || span.dropped > 0)
        slots = cache->shape[2];
    parallel_ranges(pool, heads, grain_for(heads, slots * p->depth, pool->threads), settle_heads,
                    &(settling){.problem = p, .is_after = is_after});
}

void update_cache(const attention_task *task, thread_pool *pool) {
    const attention_problem *p = &task->problem;
    const cache_update *update = &p->update;
    if (!update->keys.cache)
        return;
    if (p->lengths.last_keys)
        settle(p, pool, false);
    int64_t count = update->keys.cache->shape[0] * token_count(update);
    int64_t heads = 2 * p->key_heads + (update->query ? update->query->shape[1] : 0);
    parallel_ranges(pool, count, grain_for(count, heads * p->depth, pool->threads), update_tokens,
                    task);
}

void retain_cache(const attention_task *task, thread_pool *pool) {
    if (task->problem.update.keys.retained || task->problem.update.values.retained)
        settle(&task->problem, pool, true);
}
