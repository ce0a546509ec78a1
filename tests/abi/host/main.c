/* Usage: abi_host FOLDER MODE [LIBRARY]. Without a library it uses its own copy of Sard's. */
#include "base/memory.h"
#include "tour.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const OrtApi *direct;
bool is_sard;
OrtMemoryInfo *cpu;
OrtEnv *env;

static const OrtApiBase *open_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        give_up("%s", dlerror());
    return ((const OrtApiBase *(*)(void))dlsym(library, "OrtGetApiBase"))();
}

static void note_absent(const char *name, OrtStatus *status) {
    expect(status && direct->GetErrorCode(status) == ORT_NOT_IMPLEMENTED);
    expect(strncmp(direct->GetErrorMessage(status), name, strlen(name)) == 0);
    direct->ReleaseStatus(status);
}

static void call_other_slots(void) {
#define FUNCTION(result, name, ...)
#define STATUS(name, ...)
#define ABSENT(name) note_absent(#name " ", direct->name());
#define EMPTY(name) expect(!direct->name());
#include "onnxruntime/api.inc"
    typedef OrtStatus *(*const slot)(void);
    note_absent("OrtCompileApi ", ((slot *)direct->GetCompileApi())[1]());
    note_absent("OrtModelEditorApi ", ((slot *)direct->GetModelEditorApi())[0]());
}

static void tour_statuses(void) {
    OrtStatus *status = ort->CreateStatus(ORT_RUNTIME_EXCEPTION, "two\nlines");
    note("status %d, '%s'", ort->GetErrorCode(status), ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
}

int main(int count, char **arguments) {
    fputs("started\n", stderr); /* so a sanitizer that fails to start is told from a failure */
    expect(count >= 3 && chdir(arguments[1]) == 0);
    const char *mode = arguments[2];
    const OrtApiBase *base = count > 3 ? open_library(arguments[3]) : OrtGetApiBase();
    direct = base->GetApi(ONNXRUNTIME_API_VERSION);
    expect(direct && base->GetApi(1) == direct && !base->GetApi(ONNXRUNTIME_API_VERSION + 1));
    calls_start(strcmp(mode, "null") == 0          ? CHECKS_NULL
                : strcmp(mode, "allocations") == 0 ? CHECKS_ALLOCATIONS
                                                   : CHECKS_NONE);
    is_sard = strncmp(ort->GetBuildInfoString(), "Sard ", 5) == 0;
    note("release %s", base->GetVersionString());
    size_t blocks_before = memory_live_blocks();

    OK(CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault, &cpu);
    tour_environments();
    OK(CreateEnv, ORT_LOGGING_LEVEL_FATAL, "tour", &env);
    if (strcmp(mode, "cuda") == 0) {
        tour_cuda();
        return 0;
    }
    expect(ort->GetCompileApi() && ort->GetModelEditorApi());
    only_on_sard(call_other_slots);
    tour_statuses();
    tour_memory();
    tour_values();
    tour_sessions();
    tour_options();
    tour_providers();
    tour_runs();
    tour_operators();
    tour_threads();
    ort->ReleaseEnv(env);
    ort->ReleaseMemoryInfo(cpu);

    expect(live_blocks == 0);
    /* A worker may still be destroying the session that its callback has released. */
    for (int waits = 0; waits < 10000 && memory_live_blocks() != blocks_before; waits++)
        usleep(1000);
    expect(memory_live_blocks() == blocks_before);
    calls_report();
    return 0;
}
