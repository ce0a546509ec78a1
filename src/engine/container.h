/* The engine file as a list of sections. docs/engine-format.md specifies this frozen layout. */
#ifndef ENGINE_CONTAINER_H
#define ENGINE_CONTAINER_H

#include "base/os/temp_file.h"
#include "base/thread_pool.h"
#include "onnx/wire.h"

#define ENGINE_MAGIC "\x89SARD\r\n\x1a"
#define ENGINE_FORMAT 1
#define SECTION_ALIGNMENT 64

/* The permanent part. */
#define SECTION_MODEL "ONNX"
#define SECTION_DATA "DATA"
#define SECTION_LOCATIONS "LOCS"
#define SECTION_OPTIONS "OPTS"

/* The prepared part. */
#define SECTION_FINGERPRINT "PRNT"
#define SECTION_ROWS "ROWS"
#define SECTION_GRAPHS "GRPH"
#define SECTION_WEIGHTS "WGHT"
#define SECTION_TACTICS "TACT"

/* A reader that does not know the section's kind must refuse the file. */
#define SECTION_IS_REQUIRED 1U

typedef struct container_header {
    char magic[8];
    uint32_t format, section_count;
    uint64_t file_size, table_offset;
    uint32_t table_checksum, header_checksum;
} container_header;

typedef struct section {
    char kind[4];
    uint32_t flags;
    uint64_t offset, size;
    uint32_t checksum, reserved;
} section;

_Static_assert(sizeof(container_header) == 40 && sizeof(section) == 32, "the format is frozen");

typedef struct container {
    arena memory;
    const char *title; /* for messages: "the engine 'PATH'" */
    file *source;
    section *sections;
    size_t section_count;
    bool *is_verified;
    thread_pool pool;
    void *kept[2]; /* see container_keep */
} container;

/* Reading ------------------------------------------------------------------------------------ */

/* `*result` is NULL if the source is not an engine. Checks the header and the table. */
sard_status container_open(const sard_source *source, int threads, container **result,
                           sard_error *error);
void container_close(container *engine);

/* The next section of a kind after `previous`, or the first for NULL; NULL when there is none. */
const section *container_next(const container *engine, const char *kind, const section *previous);

static inline file_range container_range(const container *engine, const section *part) {
    return (file_range){.source = engine->source, .offset = part->offset, .size = part->size};
}

/* Verifies the checksum of a section that stays in the file. */
sard_status container_verify(container *engine, const section *part, sard_error *error);

/* A verified copy of a small section, which lasts until container_close. For a NULL section, the
 * bytes are absent. */
sard_status container_read(container *engine, const section *part, span *bytes, sard_error *error);

/* Like container_read, but the bytes are aligned and count against `account`. They are a copy
 * unless the source has `may_map`. A container can keep at most two sections. */
sard_status container_keep(container *engine, const section *part, allocator *account, span *bytes,
                           sard_error *error);

void container_release_kept(container *engine);

/* Fails with a message that says why the engine is damaged. */
#define fail_damaged(engine, error, reason)                                                        \
    fail(error, SARD_INVALID_FILE, "%s is damaged: %s; copy or build it again", (engine)->title,   \
         reason)

/* Writing ------------------------------------------------------------------------------------ */

typedef struct container_writer {
    temp_file *out; /* the caller appends each section's bytes here */
    section *sections;
    size_t section_count, capacity;
    int threads;
} container_writer;

/* The caller destroys the writer, also after a failure. */
sard_status container_start(container_writer *writer, const char *path, int threads,
                            sard_error *error);
void container_writer_destroy(container_writer *writer);

/* A section is what is appended between container_begin and container_end. */
sard_status container_begin(container_writer *writer, const char *kind, sard_error *error);
void container_end(container_writer *writer);

sard_status container_add(container_writer *writer, const char *kind, const void *data, size_t size,
                          sard_error *error);

/* Opens the sections written so far. */
sard_status container_view(const container_writer *writer, container **result, sard_error *error);

/* Writes the table and the header, and publishes the file. */
sard_status container_finish(container_writer *writer, sard_error *error);

#endif
