#include "engine/container.h"

#include "base/checked.h"
#include "engine/checksum.h"

#include <string.h>

static const char *const known_kinds[] = {SECTION_MODEL,   SECTION_DATA,        SECTION_LOCATIONS,
                                          SECTION_OPTIONS, SECTION_FINGERPRINT, SECTION_GRAPHS,
                                          SECTION_WEIGHTS};

static bool is_kind(const section *part, const char *kind) {
    return memcmp(part->kind, kind, sizeof part->kind) == 0;
}

/* A truncated magic number, or one with a single wrong byte, still counts as a damaged engine. */
static sard_status starts_as_engine(const file *source, bool *is_engine, sard_error *error) {
    char start[sizeof ENGINE_MAGIC - 1];
    size_t size = source->size < sizeof start ? source->size : sizeof start, wrong = 0;
    TRY(file_read((file_range){source, 0, size}, start, error));
    for (size_t i = 0; i < size; i++)
        wrong += start[i] != ENGINE_MAGIC[i];
    *is_engine = size > 0 && wrong <= (size == sizeof start);
    return SARD_OK;
}

/* Takes over `source`, also on failure. */
static sard_status create(file *source, const char *path, int threads, container **result,
                          sard_error *error) {
    container *engine = *result = memory_allocate(NULL, sizeof *engine);
    if (!engine) {
        sard_status status = fail_memory(error);
        file_close(source);
        return status;
    }
    *engine = (container){.source = source, .pool.threads = threads};
    engine->title = path ? arena_format(&engine->memory, "the engine '%s'", path) : "the engine";
    return engine->title ? SARD_OK : fail_memory(error);
}

static sard_status allocate_sections(container *engine, size_t count, sard_error *error) {
    engine->sections = arena_array(&engine->memory, count, sizeof(section));
    engine->is_verified = arena_allocate(&engine->memory, count);
    if (!engine->sections || !engine->is_verified)
        return fail_memory(error);
    engine->section_count = count;
    return SARD_OK;
}

static uint32_t header_checksum(const container_header *header, thread_pool *pool) {
    return checksum(header, offsetof(container_header, header_checksum), pool);
}

static sard_status check_section(const container *engine, const section *part, sard_error *error) {
    if (part->offset % SECTION_ALIGNMENT != 0 ||
        size_add(part->offset, part->size) > engine->source->size)
        return fail_damaged(engine, error, "a section is misplaced");
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(known_kinds); i++)
        is_known |= is_kind(part, known_kinds[i]);
    if (!is_known && part->flags & SECTION_IS_REQUIRED)
        return fail(error, SARD_UNSUPPORTED, "%s needs a later release of Sard than %s",
                    engine->title, SARD_VERSION);
    return SARD_OK;
}

static sard_status read_table(container *engine, sard_error *error) {
    const file *source = engine->source;
    container_header header;
    if (source->size < sizeof header)
        return fail_damaged(engine, error, "it is truncated");
    TRY(file_read((file_range){source, 0, sizeof header}, &header, error));
    if (header.header_checksum != header_checksum(&header, &engine->pool))
        return fail_damaged(engine, error, "its header does not match its checksum");
    if (header.format != ENGINE_FORMAT)
        return fail(error, SARD_UNSUPPORTED,
                    "%s has format %" PRIu32 ", but Sard %s reads format %d: use a later release",
                    engine->title, header.format, SARD_VERSION, ENGINE_FORMAT);
    if (header.file_size != source->size)
        return fail_damaged(engine, error,
                            source->size < header.file_size ? "it is truncated"
                                                            : "it has bytes past its end");
    file_range listing = {.source = source,
                          .offset = header.table_offset,
                          .size = header.section_count * sizeof(section)};
    if (size_add(listing.offset, listing.size) > source->size)
        return fail_damaged(engine, error, "its table of sections is misplaced");
    TRY(allocate_sections(engine, header.section_count, error));
    TRY(file_read(listing, engine->sections, error));
    if (header.table_checksum != checksum(engine->sections, listing.size, &engine->pool))
        return fail_damaged(engine, error, "its table of sections does not match its checksum");
    size_t total = 0;
    for (size_t i = 0; i < engine->section_count; i++) {
        TRY(check_section(engine, &engine->sections[i], error));
        total = size_add(total, engine->sections[i].size);
    }
    /* Each has a checksum to verify, so sections that overlap could take quadratic time. */
    return total > source->size ? fail_damaged(engine, error, "its sections overlap") : SARD_OK;
}

static sard_status close_on_failure(sard_status status, container **engine) {
    if (status != SARD_OK) {
        container_close(*engine);
        *engine = NULL;
    }
    return status;
}

sard_status container_open(const sard_source *source, int threads, container **result,
                           sard_error *error) {
    *result = NULL;
    file *opened;
    TRY(file_open_source(source, &opened, error));
    bool is_engine = false;
    sard_status status = starts_as_engine(opened, &is_engine, error);
    if (!is_engine) {
        file_close(opened);
        return status;
    }
    status = create(opened, source->path, threads, result, error);
    return close_on_failure(status == SARD_OK ? read_table(*result, error) : status, result);
}

void container_release_kept(container *engine) {
    for (size_t i = 0; i < COUNT_OF(engine->kept); i++) {
        memory_free(engine->kept[i]);
        engine->kept[i] = NULL;
    }
}

void container_close(container *engine) {
    if (!engine)
        return;
    container_release_kept(engine);
    file_close(engine->source);
    arena_destroy(&engine->memory);
    memory_free(engine);
}

const section *container_next(const container *engine, const char *kind, const section *previous) {
    const section *end = engine->sections + engine->section_count;
    for (const section *part = previous ? previous + 1 : engine->sections; part < end; part++)
        if (is_kind(part, kind))
            return part;
    return NULL;
}

static sard_status compare_checksum(const container *engine, const section *part, uint32_t found,
                                    sard_error *error) {
    return found == part->checksum
               ? SARD_OK
               : fail_damaged(engine, error, "a section does not match its checksum");
}

/* Verifies the section, and copies it to `out` unless that is NULL. */
static sard_status read_section(container *engine, const section *part, void *out,
                                sard_error *error) {
    bool *is_verified = &engine->is_verified[part - engine->sections];
    if (*is_verified)
        return out ? file_read(container_range(engine, part), out, error) : SARD_OK;
    uint32_t found;
    TRY(checksum_read(container_range(engine, part), out, &engine->pool, &found, error));
    TRY(compare_checksum(engine, part, found, error));
    *is_verified = true;
    return SARD_OK;
}

sard_status container_verify(container *engine, const section *part, sard_error *error) {
    return read_section(engine, part, NULL, error);
}

sard_status container_read(container *engine, const section *part, span *bytes, sard_error *error) {
    *bytes = (span){0};
    if (!part)
        return SARD_OK;
    void *copy = arena_allocate(&engine->memory, part->size);
    *bytes = (span){copy, part->size};
    return copy ? read_section(engine, part, copy, error) : fail_memory(error);
}

sard_status container_keep(container *engine, const section *part, allocator *account, span *bytes,
                           sard_error *error) {
    *bytes = (span){0};
    if (!part)
        return SARD_OK;
    file *source = engine->source;
    void *block = engine->kept[engine->kept[0] != NULL] =
        source->may_map ? memory_allocate_proxy(account, 0, part->size)
                        : memory_allocate_lasting(account, part->size);
    if (!block)
        return fail_memory(error);
    if (!source->may_map) {
        memory_expect_filling(block);
        *bytes = (span){block, part->size};
        return read_section(engine, part, block, error);
    }
    TRY(file_map(source, error));
    *bytes = (span){source->bytes + part->offset, part->size};
    return compare_checksum(engine, part, checksum(bytes->data, bytes->size, &engine->pool), error);
}

sard_status container_start(container_writer *writer, const char *path, int threads,
                            sard_error *error) {
    *writer = (container_writer){.threads = threads};
    TRY(temp_file_create(path, &writer->out, error));
    return temp_file_append(writer->out, &(container_header){0}, sizeof(container_header), error);
}

void container_writer_destroy(container_writer *writer) {
    temp_file_destroy(writer->out);
    memory_free(writer->sections);
}

sard_status container_begin(container_writer *writer, const char *kind, sard_error *error) {
    section *sections = memory_reserve(NULL, writer->sections, &writer->capacity,
                                       writer->section_count + 1, sizeof *sections);
    if (!sections)
        return fail_memory(error);
    writer->sections = sections;
    TRY(temp_file_align(writer->out, SECTION_ALIGNMENT, error));
    section *part = &sections[writer->section_count++];
    *part = (section){.offset = temp_file_size(writer->out)};
    memcpy(part->kind, kind, sizeof part->kind);
    return SARD_OK;
}

void container_end(container_writer *writer) {
    section *part = &writer->sections[writer->section_count - 1];
    part->size = temp_file_size(writer->out) - part->offset;
}

sard_status container_add(container_writer *writer, const char *kind, const void *data, size_t size,
                          sard_error *error) {
    TRY(container_begin(writer, kind, error));
    TRY(temp_file_append(writer->out, data, size, error));
    container_end(writer);
    return SARD_OK;
}

sard_status container_view(const container_writer *writer, container **result, sard_error *error) {
    file *written;
    *result = NULL;
    TRY(temp_file_open(writer->out, &written, error));
    sard_status status = create(written, NULL, writer->threads, result, error);
    if (status == SARD_OK)
        status = allocate_sections(*result, writer->section_count, error);
    if (status == SARD_OK) {
        memcpy((*result)->sections, writer->sections, writer->section_count * sizeof(section));
        memset((*result)->is_verified, true, writer->section_count);
    }
    return close_on_failure(status, result);
}

static sard_status set_checksums(container_writer *writer, sard_error *error) {
    container *written;
    TRY(container_view(writer, &written, error));
    sard_status status = SARD_OK;
    for (size_t i = 0; i < writer->section_count && status == SARD_OK; i++)
        status = checksum_read(container_range(written, &writer->sections[i]), NULL, &written->pool,
                               &writer->sections[i].checksum, error);
    container_close(written);
    return status;
}

sard_status container_finish(container_writer *writer, sard_error *error) {
    TRY(set_checksums(writer, error));
    TRY(temp_file_align(writer->out, SECTION_ALIGNMENT, error));
    thread_pool alone = {.threads = 1};
    size_t table_size = writer->section_count * sizeof(section);
    container_header header = {.format = ENGINE_FORMAT,
                               .section_count = (uint32_t)writer->section_count,
                               .file_size = temp_file_size(writer->out) + table_size,
                               .table_offset = temp_file_size(writer->out),
                               .table_checksum = checksum(writer->sections, table_size, &alone)};
    memcpy(header.magic, ENGINE_MAGIC, sizeof header.magic);
    header.header_checksum = header_checksum(&header, &alone);
    TRY(temp_file_append(writer->out, writer->sections, table_size, error));
    TRY(temp_file_write_at(writer->out, 0, &header, sizeof header, error));
    return temp_file_publish(writer->out, error);
}
