#define _CRT_RAND_S

#include "base/os/machine.h"

#include "base/checked.h"
#include "base/os/common/features.h"
#include "base/os/lock.h"
#include "base/os/windows/win32.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* The cores and caches of the process's group, which has at most 64 processors. */
typedef struct topology {
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION parts[512];
    size_t count;
} topology;

static topology machine;

static void read_topology(void) {
    DWORD bytes = sizeof machine.parts;
    if (GetLogicalProcessorInformation(machine.parts, &bytes))
        machine.count = bytes / sizeof *machine.parts;
}

/* Reads the topology once, and returns the processors that this process may use now. */
static DWORD_PTR allowed_processors(void) {
    static once_guard once = ONCE_INITIALIZER;
    run_once(&once, read_topology);
    DWORD_PTR own = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
    return own ? own : ~(DWORD_PTR)0; /* it is 0 for a process that spans groups */
}

static int count_cores(DWORD_PTR processors) {
    int count = 0;
    for (size_t i = 0; i < machine.count; i++)
        count += machine.parts[i].Relationship == RelationProcessorCore &&
                 machine.parts[i].ProcessorMask & processors;
    return count;
}

int machine_processors(void) {
    return (int)max_i64(count_cores(allowed_processors()), 1);
}

static int64_t read_cache_size(void) {
    DWORD_PTR allowed = allowed_processors();
    for (size_t i = 0; i < machine.count; i++) {
        const SYSTEM_LOGICAL_PROCESSOR_INFORMATION *part = &machine.parts[i];
        if (part->Relationship == RelationCache && part->Cache.Level == 2 &&
            part->ProcessorMask & allowed)
            return cache_share(part->Cache.Size, count_cores(part->ProcessorMask));
    }
    return cache_share(0, 0);
}

int64_t machine_cache_size(void) {
    static _Atomic int64_t known;
    if (!known)
        known = read_cache_size();
    return known;
}

/* Windows itself has no OpenCL.dll. It comes with each vendor's driver. */
bool machine_has_gpu(void) {
    wchar_t path[MAX_PATH + 16];
    UINT length = GetSystemDirectoryW(path, MAX_PATH);
    return length > 0 && length < MAX_PATH &&
           GetFileAttributesW(wcscat(path, L"\\OpenCL.dll")) != INVALID_FILE_ATTRIBUTES;
}

uint64_t machine_entropy(void) {
    unsigned low, high;
    rand_s(&low);
    rand_s(&high);
    return (uint64_t)high << 32 | low;
}

int64_t clock_nanoseconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return now.QuadPart / rate.QuadPart * 1000000000 +
           now.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

typedef struct kept_text {
    struct kept_text *next;
    char text[];
} kept_text;

/* Takes a new text, and returns one with the same contents that lasts as long as the process. */
static const char *keep_once(kept_text *fresh) {
    static mutex lock = MUTEX_INITIALIZER;
    static kept_text *kept;
    mutex_lock(&lock);
    kept_text *found = kept;
    while (found && strcmp(found->text, fresh->text) != 0)
        found = found->next;
    if (found) {
        free(fresh);
    } else {
        fresh->next = kept;
        found = kept = fresh;
    }
    mutex_unlock(&lock);
    return found->text;
}

/* getenv would give the text in the system's code page. */
const char *environment_text(const char *name) {
    wide_text wide_name;
    size_t room =
        text_widen(name, &wide_name) ? GetEnvironmentVariableW(wide_name.text, NULL, 0) : 0;
    if (room <= 1)
        return NULL;
    wchar_t *wide = calloc(room, sizeof *wide);
    kept_text *fresh = malloc(sizeof *fresh + 3 * room);
    bool is_read = wide && fresh && GetEnvironmentVariableW(wide_name.text, wide, (DWORD)room) &&
                   text_narrow(wide, fresh->text, 3 * room) && fresh->text[0];
    free(wide);
    if (is_read)
        return keep_once(fresh);
    free(fresh);
    return NULL;
}

int64_t process_id(void) {
    return GetCurrentProcessId();
}
