#include "base/os/linux/cgroup.h"

#include "base/checked.h"
#include "base/error.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct membership {
    int version; /* 0 for none */
    char path[PATH_MAX];
    int64_t processors;
} membership;

static bool lists_cpu(char *names) {
    while (names)
        if (strcmp(strsep(&names, ","), "cpu") == 0)
            return true;
    return false;
}

/* Offers each line of a file, until one is taken. */
static void find_line(const char *path, bool (*take)(char *line, membership *own),
                      membership *own) {
    FILE *stream = fopen(path, "re");
    if (!stream)
        return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stream) > 0;) {
        line[strcspn(line, "\n")] = 0;
        if (take(line, own))
            break;
    }
    free(line);
    fclose(stream);
}

/* NUMBER:CONTROLLERS:PATH. Version 2 lists no controllers, and has those that version 1 lacks. */
static bool take_membership(char *line, membership *own) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    int version = !line ? 0 : !*controllers ? 2 : lists_cpu(controllers);
    if (version) {
        own->version = version;
        snprintf(own->path, sizeof own->path, "%s", line);
    }
    return version == 1;
}

/* A mount's fields have \040 for a space. */
static char *unescape(char *field) {
    char *to = field;
    for (const char *from = field; *from; to++) {
        bool is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = is_escape ? (char)((from[1] & 7) << 6 | (from[2] & 7) << 3 | (from[3] & 7)) : *from;
        from += is_escape ? 4 : 1;
    }
    *to = 0;
    return field;
}

static void read_numbers(const char *folder, const char *name, int64_t *first, int64_t *second) {
    char path[2 * PATH_MAX + 32], contents[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *stream = fopen(path, "re");
    contents[stream ? fread(contents, 1, sizeof contents - 1, stream) : 0] = 0;
    if (stream)
        fclose(stream);
    *first = strtoll(contents, &rest, 10);
    if (second)
        *second = strtoll(rest, NULL, 10);
}

static int64_t folder_quota(const char *folder, int version) {
    int64_t quota, period = 0;
    read_numbers(folder, version == 2 ? "cpu.max" : "cpu.cfs_quota_us", &quota, &period);
    if (version == 1 && quota > 0)
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

/* ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS. The cgroup ROOT lies at POINT: a container
 * is often shown only its own part of the tree. */
static bool take_mount(char *line, membership *own) {
    const char *type = own->version == 2 ? " - cgroup2 " : " - cgroup ";
    char *fields[5];
    if (!strstr(line, type) || (own->version == 1 && !lists_cpu(strrchr(line, ' ') + 1)))
        return false;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    const char *root = unescape(fields[3]), *point = unescape(fields[4]);
    size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char *inside = own->path + shared;
    if (strncmp(own->path, root, shared) != 0 || (*inside && *inside != '/'))
        return false;
    own->processors = INT_MAX;
    for (char *end = strchr(inside, 0); end; end = strrchr(inside, '/')) {
        char folder[2 * PATH_MAX];
        *end = 0;
        snprintf(folder, sizeof folder, "%s%s", point, inside);
        own->processors = min_i64(own->processors, folder_quota(folder, own->version));
    }
    return true;
}

int cgroup_processors(void) {
    membership own = {0};
    find_line("/proc/self/cgroup", take_membership, &own);
    if (own.version)
        find_line("/proc/self/mountinfo", take_mount, &own);
    return own.processors == INT_MAX ? 0 : (int)own.processors;
}
