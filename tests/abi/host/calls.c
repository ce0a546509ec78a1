/* Every call of the tour passes through here. All the arguments of the API are integers or
 * pointers, so one function can take any of them as words, and repeat or alter the call. */
#include "base/memory.h"
#include "tour.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef uintptr_t word;
#define WORDS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j
#define SLOT(name) (offsetof(OrtApi, name) / sizeof(void *))
#define SLOT_COUNT (sizeof(OrtApi) / sizeof(void *))
typedef word any_function(WORDS);

typedef struct arguments {
    word at[10];
} arguments;

static const struct {
    const char *name, *parameters;
    bool gives_status;
} slots[] = {
#define FUNCTION(result, name, ...) {#name, #__VA_ARGS__, false},
#define STATUS(name, ...) {#name, #__VA_ARGS__, true},
#define ABSENT(name) {0},
#define EMPTY(name) {0},
#include "onnxruntime/api.inc"
};

/* The pointers that may be NULL, by their position from 0. */
static const char optional[] =
    " AllocatorFree:1 CopyTensors:3 CreateAndRegisterAllocator:2 CreateAndRegisterAllocatorV2:3"
    " CreateEnv:1 CreateEnvWithCustomLogger:1 CreateEnvWithCustomLogger:3"
    " CreateEnvWithCustomLoggerAndGlobalThreadPools:1"
    " CreateEnvWithCustomLoggerAndGlobalThreadPools:3"
    " CreateEnvWithCustomLoggerAndGlobalThreadPools:4 CreateEnvWithGlobalThreadPools:1"
    " CreateEnvWithGlobalThreadPools:2 CreateLoraAdapter:1 CreateLoraAdapterFromArray:2"
    " CreateSession:2 CreateSessionFromArray:3 "
    "CreateSessionFromArrayWithPrepackedWeightsContainer:3"
    " CreateSessionFromArrayWithPrepackedWeightsContainer:4"
    " CreateSessionWithPrepackedWeightsContainer:2 CreateSessionWithPrepackedWeightsContainer:3"
    " GetSessionConfigEntry:2 ReleaseAvailableProviders:0 Run:1 RunAsync:1 RunAsync:9"
    " RunWithBinding:1 SetUserLoggingFunction:2 UpdateCUDAProviderOptionsWithValue:2"
    " UpdateTensorRTProviderOptionsWithValue:2 KernelContext_ParallelFor:4"
    " KernelInfoGetAttribute_string:2 KernelInfoGetAttributeArray_float:2"
    " KernelInfoGetAttributeArray_int64:2 KernelInfoGetAttributeArray_string:3"
    " KernelInfo_GetInputName:2 KernelInfo_GetOutputName:2 KernelInfo_GetNodeName:1"
    " KernelInfo_GetOperatorDomain:1 KernelInfo_GetOperatorType:1 KernelContext_GetOutput:2 ";

static call_checks checks;
static bool was_called[SLOT_COUNT], is_only_sards;
static size_t forced_failures;

static word call(size_t slot, arguments given) {
    const word *at = given.at;
    any_function *function;
    memcpy(&function, (const char *)direct + slot * sizeof function, sizeof function);
    return function(at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9]);
}

static void release_forced(size_t slot, word status) {
    if (!*direct->GetErrorMessage((OrtStatus *)status))
        give_up("%s failed without a message", slots[slot].name);
    direct->ReleaseStatus((OrtStatus *)status);
    forced_failures++;
}

static void try_nulls(size_t slot, arguments given) {
    const char *parameter = slots[slot].parameters;
    for (int position = 0; *parameter; position++) {
        size_t length = strcspn(parameter, ",");
        bool is_pointer = memchr(parameter, '*', length) != NULL;
        parameter += length + (parameter[length] != '\0');
        char label[100];
        snprintf(label, sizeof label, " %s:%d ", slots[slot].name, position);
        if (!is_pointer || strstr(optional, label))
            continue;
        arguments altered = given;
        altered.at[position] = 0;
        word status = call(slot, altered);
        if (!status)
            give_up("NULL was accepted as%s", label);
        release_forced(slot, status);
    }
}

/* A call that has failed must be possible to repeat. It ends with the first that does not fail
 * because of this. RunAsync allocates once, and any later failure would hit its worker. */
static word fail_each_allocation(size_t slot, arguments given) {
    for (int64_t successes = 0;; successes++) {
        if (slot == SLOT(RunAsync) && successes > 0)
            return call(slot, given);
        memory_fail_after(successes);
        word status = call(slot, given);
        if (memory_fail_after(-1) || !status)
            return status;
        release_forced(slot, status);
    }
}

static word through(size_t slot, arguments given) {
    bool is_first = !was_called[slot], gives_status = slots[slot].gives_status;
    was_called[slot] = true;
    if (slot == SLOT(CreateStatus))
        return call(slot, given);
    if (checks == CHECKS_NULL && is_first && gives_status)
        try_nulls(slot, given);
    else if (checks == CHECKS_NULL && is_first)
        call(slot, (arguments){0});
    /* A kernel's calls get their failures from the call that runs the kernel. */
    static _Thread_local bool is_inside_call;
    if (checks != CHECKS_ALLOCATIONS || !gives_status || is_inside_call)
        return call(slot, given);
    is_inside_call = true;
    word status = fail_each_allocation(slot, given);
    is_inside_call = false;
    return status;
}

#define STATUS(name, ...)                                                                          \
    static word checked_##name(WORDS) {                                                            \
        return through(SLOT(name), (arguments){{a, b, c, d, e, f, g, h, i, j}});                   \
    }
#define FUNCTION(result, name, ...) STATUS(name, )
#define ABSENT(name)
#define EMPTY(name)
#include "onnxruntime/api.inc"

static any_function *const checked[] = {
#define FUNCTION(result, name, ...) checked_##name,
#define STATUS(name, ...) checked_##name,
#define ABSENT(name) NULL,
#define EMPTY(name) NULL,
#include "onnxruntime/api.inc"
};

const OrtApi *ort;

void calls_start(call_checks asked) {
    static OrtApi table;
    ort = memcpy(&table, checked, sizeof table);
    checks = asked;
}

void calls_report(void) {
    printf("# forced failures: %zu\n", forced_failures);
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        if (slots[slot].name && !was_called[slot])
            printf("# never called: %s\n", slots[slot].name);
}

void give_up(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    vfprintf(stderr, format, rest);
    va_end(rest);
    fputc('\n', stderr);
    fflush(stdout);
    _exit(1);
}

void note(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    fputs(is_only_sards ? "Sard: " : "", stdout);
    vprintf(format, rest);
    va_end(rest);
    putchar('\n');
    fflush(stdout);
}

void only_on_sard(void (*part)(void)) {
    is_only_sards = true;
    if (is_sard)
        part();
    is_only_sards = false;
}

void need_success(const char *function, OrtStatus *status) {
    if (status)
        give_up("%s failed: %s", function, direct->GetErrorMessage(status));
}

void note_failure(const char *function, OrtStatus *status, const char *words, bool shows_code) {
    if (!status)
        give_up("%s did not fail", function);
    const char *message = direct->GetErrorMessage(status);
    if (is_sard && words && !strstr(message, words))
        give_up("%s failed without '%s': %s", function, words, message);
    if (shows_code)
        note("%s fails with code %d", function, direct->GetErrorCode(status));
    else
        note("%s fails", function);
    direct->ReleaseStatus(status);
}
