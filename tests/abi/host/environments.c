/* Environments, logging, memory info and allocators. */
#include "tour.h"

#include <stdatomic.h>
#include <string.h>

typedef struct log_record {
    const char *id;
    atomic_int count; /* of the messages with that id */
} log_record;

static void record(void *user, OrtLoggingLevel level, const char *category, const char *id,
                   const char *location, const char *message) {
    log_record *log = user;
    expect(level <= ORT_LOGGING_LEVEL_FATAL && category && location && message);
    log->count += strcmp(id, log->id) == 0;
}

static void load_with_id(const char *label, log_record *log, OrtSessionOptions *options) {
    log->count = 0;
    OK(SetSessionLogId, options, log->id);
    ort->ReleaseSession(open_model("linear.onnx", options));
    note("%s: has logged %d", label, log->count > 0);
}

static void tour_logging(void) {
    static log_record shared = {.id = "shared"}, own = {.id = "own"};
    OrtEnv *same;
    OK(CreateEnvWithCustomLogger, record, &shared, ORT_LOGGING_LEVEL_VERBOSE, "logged", &env);
    OK(CreateEnv, ORT_LOGGING_LEVEL_FATAL, "ignored", &same);
    note("there is one environment: %d", same == env);
    ort->ReleaseEnv(same);
    OK(EnableTelemetryEvents, env);
    OK(DisableTelemetryEvents, env);
    OK(SetLanguageProjection, env, ORT_PROJECTION_C);
    load_with_id("a verbose environment", &shared, new_options());

    OK(UpdateEnvWithCustomLogLevel, env, ORT_LOGGING_LEVEL_FATAL);
    load_with_id("a quiet environment", &shared, new_options());
    OrtSessionOptions *options = new_options();
    OK(SetSessionLogSeverityLevel, options, ORT_LOGGING_LEVEL_VERBOSE);
    OK(SetSessionLogVerbosityLevel, options, 0);
    OK(SetUserLoggingFunction, options, record, &own);
    load_with_id("a session's own logger", &own, options);

    options = new_options();
    OK(DisablePerSessionThreads, options);
    OrtSession *session;
    FAILS_WITH("CreateEnvWithGlobalThreadPools", CreateSession, env, "linear.onnx", options,
               &session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
}

static OrtSession *open_on_global_threads(void) {
    OrtSessionOptions *options;
    OK(CreateSessionOptions, &options);
    OK(DisablePerSessionThreads, options);
    return open_model("linear.onnx", options);
}

static void run_on_global_threads(const char *label) {
    OrtSession *session = open_on_global_threads();
    show_linear(label, session, NULL);
    ort->ReleaseSession(session);
    ort->ReleaseEnv(env);
}

/* ONNX Runtime would flush only on its workers. */
static void flush_subnormals(void) {
    for (int flushes = 0; flushes < 2; flushes++) {
        OrtThreadingOptions *threading;
        OK(CreateThreadingOptions, &threading);
        if (flushes)
            OK(SetGlobalDenormalAsZero, threading);
        OK(CreateEnvWithGlobalThreadPools, ORT_LOGGING_LEVEL_FATAL, "", threading, &env);
        ort->ReleaseThreadingOptions(threading);
        OrtSession *session = open_on_global_threads();
        float row[] = {1e-40F, 0, 0}, scaled[3];
        OrtValue *x = floats(row, SHAPE(1, 3)), *y = floats(scaled, SHAPE(1, 3));
        OK(Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("scaled"), 1, &y);
        expect((scaled[0] == 0) == flushes);
        ort->ReleaseValue(x);
        ort->ReleaseValue(y);
        ort->ReleaseSession(session);
        ort->ReleaseEnv(env);
    }
    FAILS(CreateEnv, (OrtLoggingLevel)9, "", &env);
}

void tour_environments(void) {
    tour_logging();
    static log_record log = {.id = ""};
    OrtThreadingOptions *threading;
    OK(CreateThreadingOptions, &threading);
    OK(SetGlobalIntraOpNumThreads, threading, 2);
    OK(SetGlobalInterOpNumThreads, threading, 1);
    OK(SetGlobalSpinControl, threading, 0);
    FAILS(SetGlobalSpinControl, threading, 2);
    OK(CreateEnvWithGlobalThreadPools, ORT_LOGGING_LEVEL_FATAL, "pools", threading, &env);
    run_on_global_threads("global threads");
    OK(CreateEnvWithCustomLoggerAndGlobalThreadPools, record, &log, ORT_LOGGING_LEVEL_FATAL, "both",
       threading, &env);
    run_on_global_threads("global threads and a logger");

    struct {
        OrtEnvCreationOptions known;
        const OrtKeyValuePairs *entries;
    } options = {.known = {.version = ONNXRUNTIME_API_VERSION,
                           .logging_severity_level = ORT_LOGGING_LEVEL_FATAL,
                           .log_id = "options",
                           .threading_options = threading}};
    OK(CreateEnvWithOptions, &options.known, &env);
    run_on_global_threads("an environment from options");
    OK(SetGlobalIntraOpThreadAffinity, threading, "1");
    OK(SetGlobalDenormalAsZero, threading);
    ort->ReleaseThreadingOptions(threading);
    only_on_sard(flush_subnormals);
}

static void show_place(const char *label, const OrtMemoryInfo *place) {
    const char *name;
    int number, order;
    OrtMemType memory_type;
    OrtAllocatorType allocator_type;
    OrtMemoryInfoDeviceType device_type;
    OK(MemoryInfoGetName, place, &name);
    OK(MemoryInfoGetId, place, &number);
    OK(MemoryInfoGetMemType, place, &memory_type);
    OK(MemoryInfoGetType, place, &allocator_type);
    OK(CompareMemoryInfo, place, cpu, &order);
    ort->MemoryInfoGetDeviceType(place, &device_type);
    note("%s: %s %d, types %d %d %d %d, vendor %x, against the CPU %d", label, name, number,
         memory_type, allocator_type, device_type, ort->MemoryInfoGetDeviceMemType(place),
         ort->MemoryInfoGetVendorId(place), order);
}

static void show_allocator(const char *label, OrtAllocator *allocator) {
    const OrtMemoryInfo *place;
    void *block;
    OK(AllocatorGetInfo, allocator, &place);
    show_place(label, place);
    int before = live_blocks;
    OK(AllocatorAlloc, allocator, 100, &block);
    memset(block, 1, 100);
    note("%s: misaligned by %d, counted %d", label, (int)((uintptr_t)block % 64),
         live_blocks - before);
    OK(AllocatorFree, allocator, block);
}

static OrtSessionOptions *sharing_options(void) {
    OrtSessionOptions *options = new_options();
    OK(AddSessionConfigEntry, options, "session.use_env_allocators", "1");
    return options;
}

static void show_session_allocator(const char *label, OrtSessionOptions *options) {
    OrtSession *session = open_model("linear.onnx", options);
    OrtAllocator *allocator;
    OK(CreateAllocator, session, cpu, &allocator);
    show_allocator(label, allocator);
    ort->ReleaseAllocator(allocator);
    ort->ReleaseSession(session);
}

static void tour_shared_allocators(void) {
    OrtMemoryInfo *arena;
    OrtArenaCfg *settings;
    OK(CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeDefault, &arena);
    FAILS(CreateArenaCfgV2, TEXTS("no_such_key"), (size_t[]){1}, 1, &settings);
    OK(CreateArenaCfgV2, TEXTS("max_mem"), (size_t[]){1 << 20}, 1, &settings);
    OK(CreateAndRegisterAllocator, env, arena, settings);
    ort->ReleaseArenaCfg(settings);
    OrtSession *session = open_model("linear.onnx", sharing_options());
    show_linear("within the arena's limit", session, NULL);
    static float rows[100000 * 3];
    OrtValue *x = floats(rows, SHAPE(100000, 3)), *y = NULL;
    FAILS_WITH("memory limit", Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 1, &y);
    ort->ReleaseValue(x);
    ort->ReleaseSession(session);
    OK(UnregisterAllocator, env, arena);
    FAILS(UnregisterAllocator, env, arena);

    OK(CreateArenaCfg, 0, -1, -1, -1, &settings);
    OK(CreateAndRegisterAllocatorV2, env, "CPUExecutionProvider", arena, settings, TEXTS("a"),
       TEXTS("b"), 1);
    ort->ReleaseArenaCfg(settings);
    OK(UnregisterAllocator, env, arena);
    ort->ReleaseMemoryInfo(arena);

    OrtAllocator *shared;
    OK(RegisterAllocator, env, &counting);
    OK(GetSharedAllocator, env, cpu, &shared);
    note("the shared allocator is the caller's: %d", shared == &counting);
    show_session_allocator("a shared allocator", sharing_options());
    OK(UnregisterAllocator, env, cpu);
}

void tour_memory(void) {
    const char *names[] = {"Cpu", "Cuda", "CudaPinned"};
    OrtMemoryInfo *place;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OK(CreateMemoryInfo, names[i], OrtDeviceAllocator, 1, OrtMemTypeDefault, &place);
        show_place(names[i], place);
        ort->ReleaseMemoryInfo(place);
    }
    FAILS(CreateMemoryInfo, "Abacus", OrtDeviceAllocator, 0, OrtMemTypeDefault, &place);
    OK(CreateMemoryInfo_V2, "Card", OrtMemoryInfoDeviceType_GPU, 0x1234, 2,
       OrtDeviceMemoryType_DEFAULT, 0, OrtArenaAllocator, &place);
    show_place("another vendor's", place);
    OrtSession *session = open_model("linear.onnx", new_options());
    OrtAllocator *allocator;
    FAILS(CreateAllocator, session, place, &allocator);
    ort->ReleaseSession(session);
    ort->ReleaseMemoryInfo(place);

    OK(GetAllocatorWithDefaultOptions, &allocator);
    show_allocator("the default allocator", allocator);
    OrtKeyValuePairs *statistics;
    OK(AllocatorGetStats, allocator, &statistics);
    note("it has the statistic InUse: %d", ort->GetKeyValue(statistics, "InUse") != NULL);
    ort->ReleaseKeyValuePairs(statistics);

    show_session_allocator("a session's allocator", new_options());
    OrtSessionOptions *options = new_options();
    OK(EnableCpuMemArena, options);
    OK(DisableCpuMemArena, options);
    show_session_allocator("without an arena", options);
    tour_shared_allocators();
}
