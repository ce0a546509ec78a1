/* quota MODEL ROOT: runs on a machine of 16 processors whose /proc and /sys lie under ROOT. */
#include "base/os/machine.h"
#include "base/table.h"
#include "host.h"

#include <limits.h>
#include <sched.h>

static const char *pretended_root;

FILE *__real_fopen(const char *path, const char *mode);
int __real_sched_getaffinity(pid_t process, size_t size, cpu_set_t *mask);

FILE *__wrap_fopen(const char *path, const char *mode) {
    if (!pretended_root)
        return __real_fopen(path, mode);
    char moved[2 * PATH_MAX];
    snprintf(moved, sizeof moved, "%s/%s", pretended_root, path);
    return __real_fopen(moved, mode);
}

int __wrap_sched_getaffinity(pid_t process, size_t size, cpu_set_t *mask) {
    if (!pretended_root)
        return __real_sched_getaffinity(process, size, mask);
    CPU_ZERO_S(size, mask);
    for (int processor = 0; processor < 16; processor++)
        CPU_SET_S(processor, size, mask);
    return 0;
}

void obey_quota(const request *asked) {
    sard_error error;
    pretended_root = asked->words[1];
    int before = count_entries("/proc/self/task");
    sard_model *model = load(asked, asked->words[0]);
    values feeds = make_feeds(model, 32, 128), results = answer(model, &feeds);
    char *json;
    require_ok(sard_model_describe(model, &json, &error));
    printf("{\"workers\": %d, \"cache\": %" PRId64 ", \"hash\": %" PRIu64 ", \"model\": %s}\n",
           count_entries("/proc/self/task") - before, machine_cache_size(),
           hash_bytes(sard_tensor_data(results.items[0]),
                      sard_tensor_count(results.items[0]) * sizeof(float), 0),
           json);
    sard_text_free(json);
    values_release(&results);
    values_release(&feeds);
    sard_model_release(model);
}
