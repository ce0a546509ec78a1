/* The cores and caches that sysfs describes. What it says of a processor is read once. */
#include "base/checked.h"
#include "base/os/common/features.h"
#include "base/os/linux/cgroup.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct line {
    char text[256];
} line;

/* The text is empty if there is no such file. */
static line read_fact(int processor, const char *name) {
    char path[128];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/%s", processor, name);
    line fact = {0};
    FILE *stream = fopen(path, "re");
    if (stream) {
        fact.text[fread(fact.text, 1, sizeof fact.text - 1, stream)] = 0;
        fclose(stream);
    }
    return fact;
}

/* Reads a list such as "0-3,8". */
static cpu_set_t read_processors(int processor, const char *name) {
    cpu_set_t listed;
    CPU_ZERO(&listed);
    line fact = read_fact(processor, name);
    for (char *next = fact.text; *next >= '0' && *next <= '9'; next += *next == ',') {
        unsigned long first = strtoul(next, &next, 10);
        unsigned long last = *next == '-' ? strtoul(next + 1, &next, 10) : first;
        for (; first <= last && first < CPU_SETSIZE; first++)
            CPU_SET(first, &listed);
    }
    return listed;
}

/* Returns CPU_SETSIZE for an empty set. */
static int first_of(const cpu_set_t *processors) {
    int first = 0;
    while (first < CPU_SETSIZE && !CPU_ISSET(first, processors))
        first++;
    return first;
}

/* A core goes by the first of its processors. */
static int core_of(int processor) {
    static atomic_int known[CPU_SETSIZE]; /* the core plus 1 */
    if (!known[processor]) {
        cpu_set_t siblings = read_processors(processor, "topology/thread_siblings_list");
        known[processor] = 1 + (int)min_i64(first_of(&siblings), processor);
    }
    return known[processor] - 1;
}

static int count_cores(const cpu_set_t *processors) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int processor = 0; processor < CPU_SETSIZE; processor++)
        if (CPU_ISSET(processor, processors))
            CPU_SET(core_of(processor), &cores);
    return CPU_COUNT(&cores);
}

int machine_processors(void) {
    cpu_set_t mask;
    int count = sched_getaffinity(0, sizeof mask, &mask) == 0 ? count_cores(&mask)
                                                              : (int)sysconf(_SC_NPROCESSORS_ONLN);
    int quota = cgroup_processors();
    return (int)max_i64(quota && quota < count ? quota : count, 1);
}

/* A processor's caches 0 and 1 are those of the first level, for data and for instructions. */
static int64_t read_cache_size(void) {
    cpu_set_t mask;
    int processor = sched_getaffinity(0, sizeof mask, &mask) == 0 ? first_of(&mask) : 0;
    int64_t kibibytes = strtol(read_fact(processor, "cache/index2/size").text, NULL, 10);
    if (kibibytes <= 0 || read_fact(processor, "cache/index2/level").text[0] != '2')
        return cache_share(0, 0);
    cpu_set_t sharers = read_processors(processor, "cache/index2/shared_cpu_list");
    return cache_share(min_i64(kibibytes, INT32_MAX) * 1024, count_cores(&sharers));
}

int64_t machine_cache_size(void) {
    static _Atomic int64_t known;
    if (!known)
        known = read_cache_size();
    return known;
}
