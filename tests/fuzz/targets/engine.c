/* Engines whose checksums are repaired after each change, as a forger's would be. */
#include "base/checked.h"
#include "engine/checksum.h"
#include "engine/container.h"
#include "engine/prepared.h"
#include "exercise.h"

#include <string.h>

/* The number of sections, or 0 unless their table lies in the file. */
static size_t read_header(const uint8_t *data, size_t size, container_header *header) {
    if (size < sizeof *header)
        return 0;
    memcpy(header, data, sizeof *header);
    bool fits = size_add(header->table_offset, header->section_count * sizeof(section)) <= size;
    return fits ? header->section_count : 0;
}

static uint8_t *entry_at(uint8_t *data, const container_header *header, size_t index) {
    return data + header->table_offset + index * sizeof(section);
}

/* Empty if there is none of that kind within the file. */
static section find_section(uint8_t *data, size_t size, const char *kind) {
    container_header header;
    for (size_t i = 0, count = read_header(data, size, &header); i < count; i++) {
        section part;
        memcpy(&part, entry_at(data, &header, i), sizeof part);
        if (memcmp(part.kind, kind, sizeof part.kind) == 0 &&
            size_add(part.offset, part.size) <= size)
            return part;
    }
    return (section){0};
}

static void seal(uint8_t *data, size_t size) {
    thread_pool alone = {.threads = 1};
    container_header header;
    size_t count = read_header(data, size, &header);
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        section part;
        memcpy(&part, entry_at(data, &header, i), sizeof part);
        if (size_add(part.offset, part.size) <= size)
            part.checksum = checksum(data + part.offset, part.size, &alone);
        memcpy(entry_at(data, &header, i), &part, sizeof part);
    }
    header.table_checksum = checksum(entry_at(data, &header, 0), count * sizeof(section), &alone);
    header.header_checksum = checksum(&header, offsetof(container_header, header_checksum), &alone);
    memcpy(data, &header, sizeof header);
}

/* The prepared part is mostly words of 64 bits. Those that hold text are less worth changing. */
static void change_word(uint8_t *words, size_t count, uint64_t *state) {
    int64_t word, other;
    size_t index;
    do {
        index = draw(state, count);
        memcpy(&word, words + 8 * index, 8);
    } while ((word > 4096 || word == 0) && draw(state, 3));
    memcpy(&other, words + 8 * draw(state, count), 8);
    word = draw(state, 6) ? draw_integer(state, word) : other;
    memcpy(words + 8 * index, &word, 8);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    static const char *const kinds[] = {
        SECTION_GRAPHS,  SECTION_GRAPHS,  SECTION_GRAPHS,  SECTION_GRAPHS,    SECTION_GRAPHS,
        SECTION_WEIGHTS, SECTION_WEIGHTS, SECTION_OPTIONS, SECTION_LOCATIONS, "none"};
    uint64_t state = seed;
    section part = find_section(data, size, DRAW_FROM(&state, kinds));
    if (part.size >= 8 && draw(&state, 4))
        change_word(data + part.offset, part.size / 8, &state);
    else if (part.size > 0)
        LLVMFuzzerMutate(data + part.offset, part.size, part.size);
    else if (draw(&state, 4) && size >= 8)
        change_word(data, size / 8, &state);
    else
        size = LLVMFuzzerMutate(data, size, capacity);
    if (draw(&state, 64))
        seal(data, size);
    return size;
}

/* A corpus outlives the build that made it, whose hash ends each engine's fingerprint. */
static void renew_fingerprint(uint8_t *data, size_t size) {
    section part = find_section(data, size, SECTION_FINGERPRINT);
    size_t length = strlen(build_fingerprint);
    if (part.size < length ||
        memcmp(data + part.offset + part.size - length, build_fingerprint, length) == 0)
        return;
    memcpy(data + part.offset + part.size - length, build_fingerprint, length);
    seal(data, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t *copy = memcpy(malloc(size), data, size);
    renew_fingerprint(copy, size);
    exercise(copy, size, true);
    free(copy);
    return 0;
}
