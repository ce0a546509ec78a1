#include "base/hash.h"

#include "base/os/machine.h"

#include <stdatomic.h>
#include <string.h>

static uint64_t process_secret(void) {
    static _Atomic uint64_t secret;
    uint64_t known = atomic_load_explicit(&secret, memory_order_relaxed);
    if (known)
        return known;
    uint64_t fresh = machine_entropy() | 1;
    return atomic_compare_exchange_strong(&secret, &known, fresh) ? fresh : known;
}

/* With both halves of the product, what a changed bit changes depends on all the others. */
static uint64_t mix(uint64_t x) {
    unsigned __int128 product = (unsigned __int128)x * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_secretly(const void *data, size_t size) {
    const unsigned char *bytes = data;
    uint64_t secret = process_secret(), hash = mix(secret ^ size), word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(mix(hash ^ word) ^ secret);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | bytes[size - 1];
    return mix(mix(hash ^ word) ^ secret);
}
