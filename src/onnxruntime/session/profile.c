#include "onnxruntime/session/profile.h"

#include "base/checked.h"
#include "base/os/temp_file.h"
#include "base/text.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

OrtStatus *profile_name(const char *prefix, char **path, uint64_t *start) {
    static _Atomic int64_t latest;
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    *start = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    int64_t earlier = latest, milliseconds;
    do
        milliseconds = max_i64((int64_t)(*start / 1000000), earlier + 1);
    while (!atomic_compare_exchange_weak(&latest, &earlier, milliseconds));

    char date[32];
    struct tm parts = {0};
    localtime_r(&(time_t){milliseconds / 1000}, &parts);
    strftime(date, sizeof date, "%Y-%m-%d_%H-%M-%S", &parts);
    text out = {0};
    text_format(&out, "%s_%s_%03d.json", prefix, date, (int)(milliseconds % 1000));
    sard_error error;
    return status_of(text_finish(&out, path, &error), &error);
}

/* The file is created first, because taking the events removes them from the library. */
OrtStatus *profile_save(const char *path, sard_pool *pool, sard_context *context) {
    temp_file *out = NULL;
    char *json = NULL;
    sard_error error;
    sard_status status = temp_file_create(path, &out, &error);
    if (status == SARD_OK)
        status = pool ? sard_pool_profile(pool, &json, &error)
                      : sard_context_profile(context, &json, &error);
    if (status == SARD_OK)
        status = temp_file_append(out, json, strlen(json), &error);
    if (status == SARD_OK)
        status = temp_file_publish(out, &error);
    sard_text_free(json);
    temp_file_destroy(out);
    return status_of(status, &error);
}
