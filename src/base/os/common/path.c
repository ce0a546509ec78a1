#include "base/os/path.h"

#include "base/os/common/disk.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

path_facts path_examine(const char *path) {
    file_stamp stamp = {0};
    return facts_of(disk_examine_path(path, &stamp), &stamp);
}

bool path_resolve(const char *path, char real[PATH_BYTES]) {
    return disk_real_path(path, real);
}

void path_remove(const char *path) {
    disk_remove(path);
}

bool path_create_folder(const char *path) {
    create_parents(path, false);
    if (disk_create_folder(path, false))
        return true;
    int cause = errno;
    bool exists = path_examine(path).kind == PATH_FOLDER;
    errno = cause;
    return exists;
}

bool name_matches(const char *pattern, const char *name) {
    static const char digit[] = "[0-9]";
    for (; *pattern != '*'; name++) {
        bool wants_digit = strncmp(pattern, digit, strlen(digit)) == 0;
        if (!*name || (wants_digit ? !strchr(DIGITS, *name) : *pattern != *name))
            return !*name && !*pattern;
        pattern += wants_digit ? strlen(digit) : 1;
    }
    while (!name_matches(pattern + 1, name))
        if (!*name++)
            return false;
    return true;
}

int order_by_bytes(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Moves past the zeros at the start of a number, and returns how many digits are left. */
static size_t significant_digits(const char **number) {
    *number += strspn(*number, "0");
    return strspn(*number, DIGITS);
}

int order_naturally(const void *a, const void *b) {
    const char *left = *(char *const *)a, *right = *(char *const *)b;
    while (*left || *right) {
        size_t length = 1;
        if (strspn(left, DIGITS) > 0 && strspn(right, DIGITS) > 0) {
            length = significant_digits(&left);
            size_t other = significant_digits(&right);
            if (length != other)
                return length < other ? -1 : 1;
        }
        int order = memcmp(left, right, length);
        if (order != 0)
            return order;
        left += length;
        right += length;
    }
    return order_by_bytes(a, b);
}

typedef struct gathering {
    text names; /* each with its terminator */
    size_t count;
} gathering;

static void gather(void *user, const char *name) {
    gathering *found = user;
    if (name[0] == '.')
        return;
    text_append(&found->names, name, strlen(name) + 1);
    found->count++;
}

bool folder_list(const char *path, name_order *order, folder_listing *result) {
    *result = (folder_listing){0};
    gathering found = {0};
    bool is_listed = disk_list(path, gather, &found);
    int cause = is_listed ? ENOMEM : errno;
    /* One block holds the pointers, and after them the names. */
    char **names = is_listed && !found.names.failed
                       ? malloc(found.count * sizeof *names + found.names.length + 1)
                       : NULL;
    if (names && found.count > 0) {
        char *next = memcpy(names + found.count, found.names.data, found.names.length);
        for (size_t i = 0; i < found.count; i++, next += strlen(next) + 1)
            names[i] = next;
        qsort(names, found.count, sizeof *names, order);
    }
    memory_free(found.names.data);
    if (names)
        *result = (folder_listing){.names = names, .count = found.count};
    else
        errno = cause;
    return names != NULL;
}

void folder_listing_free(folder_listing *listing) {
    free(listing->names);
}
