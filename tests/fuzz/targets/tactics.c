/* Verdicts on tactics, as an engine or the user's cache holds them. */
#include "fuzzer.h"
#include "gpu/tactics/saved.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    arena memory = {0};
    table by_key = {.memory = &memory};
    EXPECT(verdicts_parse(data, size, &by_key));
    EXPECT(by_key.count <= size / sizeof(tactic_verdict));
    for (size_t at = 0; at + sizeof(tactic_verdict) <= size; at += sizeof(tactic_verdict)) {
        const tactic_verdict *found = table_find(&by_key, data + at, sizeof found->key);
        EXPECT(!found || (memcmp(&found->key, data + at, sizeof found->key) == 0 &&
                          found->exact.tactic < TACTIC_COUNT &&
                          found->nearby.tactic < TACTIC_COUNT && found->is_timed <= 1));
    }
    arena_destroy(&memory);
    return 0;
}
