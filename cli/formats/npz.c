/* Reads the archive from its central directory. numpy leaves the sizes in a member's own header
 * blank, or writes them as zip64. */
#include "formats/npz.h"

#include "frontend/failure.h"
#include "frontend/files.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    LOCAL_HEADER_SIZE = 30,
    ENTRY_SIZE = 46,
    END_SIZE = 22,
    END64_SIZE = 56,
    LOCATOR_SIZE = 20,
    MOST_COMMENT = 0xFFFF,
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
    FLAG_ENCRYPTED = 1,
    EXTRA_ZIP64 = 1,
    MOST_RATIO = 1032 /* deflate cannot shrink data more than this */
};

typedef struct archive {
    const uint8_t *data;
    size_t size;
    uint64_t unread; /* the bytes that no member has claimed, so that members cannot overlap */
} archive;

typedef struct member {
    uint64_t flags, method, checksum, packed_size, size, offset;
} member;

bool npz_matches(const uint8_t *data, size_t size) {
    return size >= 4 && (memcmp(data, "PK\3\4", 4) == 0 || memcmp(data, "PK\5\6", 4) == 0);
}

static sard_status damaged(sard_error *error) {
    return fail(error, SARD_INVALID_FILE, "the .npz file is damaged or cut short");
}

static bool holds(const archive *zip, uint64_t offset, uint64_t size) {
    return offset <= zip->size && size <= zip->size - offset;
}

static bool has_record(const archive *zip, uint64_t offset, const char *signature, size_t size) {
    return holds(zip, offset, size) && memcmp(zip->data + offset, signature, 4) == 0;
}

static uint64_t number_at(const archive *zip, uint64_t offset, int width) {
    uint64_t number = 0;
    while (width-- > 0)
        number = number << 8 | zip->data[offset + (uint64_t)width];
    return number;
}

static sard_status find_directory(const archive *zip, uint64_t *offset, uint64_t *count,
                                  sard_error *error) {
    for (size_t back = END_SIZE; back <= zip->size && back <= END_SIZE + MOST_COMMENT; back++) {
        size_t end = zip->size - back;
        if (!has_record(zip, end, "PK\5\6", END_SIZE))
            continue;
        *count = number_at(zip, end + 10, 2);
        *offset = number_at(zip, end + 16, 4);
        if (end < LOCATOR_SIZE || !has_record(zip, end - LOCATOR_SIZE, "PK\6\7", LOCATOR_SIZE))
            return SARD_OK;
        uint64_t end64 = number_at(zip, end - LOCATOR_SIZE + 8, 8);
        if (!has_record(zip, end64, "PK\6\6", END64_SIZE))
            break;
        *count = number_at(zip, end64 + 32, 8);
        *offset = number_at(zip, end64 + 48, 8);
        return SARD_OK;
    }
    return damaged(error);
}

/* The zip64 field holds, in this order, each of the three numbers that did not fit. */
static void read_extra(const archive *zip, uint64_t offset, uint64_t end, member *found) {
    while (offset + 4 <= end) {
        uint64_t at = offset + 4, field_end = at + number_at(zip, offset + 2, 2);
        bool is_zip64 = number_at(zip, offset, 2) == EXTRA_ZIP64 && field_end <= end;
        uint64_t *numbers[] = {&found->size, &found->packed_size, &found->offset};
        for (size_t i = 0; is_zip64 && i < COUNT_OF(numbers); i++)
            if (*numbers[i] == UINT32_MAX && at + 8 <= field_end) {
                *numbers[i] = number_at(zip, at, 8);
                at += 8;
            }
        offset = field_end;
    }
}

static sard_status inflate_member(const uint8_t *packed, const member *found, uint8_t *target,
                                  sard_error *error) {
    z_stream stream = {.next_in = packed};
    stream.next_out = target;
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return OUT_OF_MEMORY(error);
    int result = Z_OK;
    while (result == Z_OK) { /* zlib counts in 32 bits */
        uint64_t to_read = found->packed_size - (uint64_t)(stream.next_in - packed);
        uint64_t to_write = found->size - (uint64_t)(stream.next_out - target);
        stream.avail_in = to_read < UINT_MAX ? (uInt)to_read : UINT_MAX;
        stream.avail_out = to_write < UINT_MAX ? (uInt)to_write : UINT_MAX;
        result = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    if (result == Z_MEM_ERROR)
        return OUT_OF_MEMORY(error);
    return result == Z_STREAM_END && stream.next_out == target + found->size ? SARD_OK
                                                                             : damaged(error);
}

static sard_status find_contents(archive *zip, const member *found, const uint8_t **result,
                                 sard_error *error) {
    if (found->flags & FLAG_ENCRYPTED)
        return fail(error, SARD_UNSUPPORTED, "the .npz file is encrypted");
    if (found->method != METHOD_STORED && found->method != METHOD_DEFLATED)
        return fail(error, SARD_UNSUPPORTED,
                    "the .npz file uses compression method %d; save it with numpy.savez",
                    (int)found->method);
    if (!has_record(zip, found->offset, "PK\3\4", LOCAL_HEADER_SIZE))
        return damaged(error);
    uint64_t start = found->offset + LOCAL_HEADER_SIZE + number_at(zip, found->offset + 26, 2) +
                     number_at(zip, found->offset + 28, 2);
    bool has_likely_size = found->method == METHOD_STORED
                               ? found->size == found->packed_size
                               : found->size / MOST_RATIO <= found->packed_size;
    if (!holds(zip, start, found->packed_size) || found->packed_size > zip->unread ||
        !has_likely_size)
        return damaged(error);
    zip->unread -= found->packed_size;
    *result = zip->data + start;
    return SARD_OK;
}

static sard_status visit_member(archive *zip, const member *found, const char *name,
                                npz_visitor *visit, void *user, sard_error *error) {
    const uint8_t *contents = NULL;
    TRY(find_contents(zip, found, &contents, error));
    uint8_t *inflated = NULL;
    sard_status status = SARD_OK;
    if (found->method == METHOD_DEFLATED) {
        if (!(inflated = malloc(found->size + 1)))
            return OUT_OF_MEMORY(error);
        status = inflate_member(contents, found, inflated, error);
        contents = inflated;
    }
    if (status == SARD_OK && crc32_z(0, contents, found->size) != found->checksum)
        status = fail(error, SARD_INVALID_FILE,
                      "the .npz file is damaged: array '%s' fails its checksum", name);
    if (status == SARD_OK)
        status = visit(user, name, contents, found->size, error);
    free(inflated);
    return status;
}

static bool is_skipped(const char *name) {
    const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
    return !*base || strncmp(base, "._", 2) == 0 || strcmp(base, ".DS_Store") == 0;
}

sard_status npz_visit(const uint8_t *data, size_t size, npz_visitor *visit, void *user,
                      sard_error *error) {
    archive zip = {.data = data, .size = size, .unread = size};
    uint64_t entry = 0, count = 0;
    TRY(find_directory(&zip, &entry, &count, error));
    for (; count > 0; count--) {
        if (!has_record(&zip, entry, "PK\1\2", ENTRY_SIZE))
            return damaged(error);
        uint64_t name_start = entry + ENTRY_SIZE,
                 extra = name_start + number_at(&zip, entry + 28, 2);
        uint64_t comment = extra + number_at(&zip, entry + 30, 2);
        if (comment > size)
            return damaged(error);
        member found = {.flags = number_at(&zip, entry + 8, 2),
                        .method = number_at(&zip, entry + 10, 2),
                        .checksum = number_at(&zip, entry + 16, 4),
                        .packed_size = number_at(&zip, entry + 20, 4),
                        .size = number_at(&zip, entry + 24, 4),
                        .offset = number_at(&zip, entry + 42, 4)};
        read_extra(&zip, extra, comment, &found);
        entry = comment + number_at(&zip, entry + 32, 2);
        char *name = strndup((const char *)data + name_start, extra - name_start);
        if (!name)
            return OUT_OF_MEMORY(error);
        bool is_array = !is_skipped(name);
        if (path_has_extension(name, ".npy"))
            name[strlen(name) - 4] = '\0';
        sard_status status =
            is_array ? visit_member(&zip, &found, name, visit, user, error) : SARD_OK;
        free(name);
        TRY(status);
    }
    return SARD_OK;
}
