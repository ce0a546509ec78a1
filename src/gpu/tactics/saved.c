#include "gpu/tactics/saved.h"

bool verdicts_parse(const void *bytes, size_t size, table *by_key) {
    if (size == 0 || size % sizeof(tactic_verdict) != 0)
        return true;
    tactic_verdict *verdicts = arena_copy(by_key->memory, bytes, size);
    if (!verdicts)
        return false;
    for (tactic_verdict *each = verdicts; each < verdicts + size / sizeof *each; each++) {
        const tactic_verdict *known = table_find(by_key, &each->key, sizeof each->key);
        if (each->exact.tactic >= TACTIC_COUNT || each->nearby.tactic >= TACTIC_COUNT ||
            each->is_timed > 1 || (known && known->is_timed))
            continue;
        if (!table_put(by_key, &each->key, sizeof each->key, each))
            return false;
    }
    return true;
}

tactic_verdict *verdicts_gather(const tactic_table *choices) {
    tactic_verdict *verdicts = memory_allocate(NULL, choices->count * sizeof *verdicts);
    tactic_verdict *next = verdicts;
    for (const tuned_problem *problem = choices->first; next && problem; problem = problem->next)
        *next++ = problem->verdict;
    return verdicts;
}
