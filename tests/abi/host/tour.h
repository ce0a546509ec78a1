/* A tour of ONNX Runtime's C API that calls every function that Sard implements, and prints what it
 * sees. The test compares what it prints on the two libraries. It runs in a folder of models. */
#ifndef ABI_TOUR_H
#define ABI_TOUR_H

#include "base/error.h"
#include "onnxruntime/api.h"

/* The library's table, and one that leads there through the checks of calls.c. */
extern const OrtApi *direct, *ort;
extern bool is_sard;

typedef enum call_checks {
    CHECKS_NONE,
    CHECKS_NULL,       /* a function's first call is tried with each pointer NULL */
    CHECKS_ALLOCATIONS /* each call is repeated, with its next allocation failing */
} call_checks;

void calls_start(call_checks checks);

/* Prints how many calls were made to fail, and the functions that were never called. */
void calls_report(void);

_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1);
#define expect(condition)                                                                          \
    ((condition) ? (void)0 : give_up("%s:%d: expected %s", __FILE__, __LINE__, #condition))

/* Prints a line. */
void note(const char *format, ...) PRINTF_LIKE(1);

/* Runs a part that ONNX Runtime lacks, crashes in or answers differently. Its lines are marked. */
void only_on_sard(void (*part)(void));

#define OK(function, ...) need_success(#function, ort->function(__VA_ARGS__))
void need_success(const char *function, OrtStatus *status);

/* Prints the code. */
#define FAILS(function, ...) note_failure(#function, ort->function(__VA_ARGS__), NULL, true)
/* Only Sard's message must contain `words`, and the libraries need not agree on the code. */
#define FAILS_WITH(words, function, ...)                                                           \
    note_failure(#function, ort->function(__VA_ARGS__), words, false)
void note_failure(const char *function, OrtStatus *status, const char *words, bool shows_code);

#define SHAPE(...) (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__}))
#define TEXTS(...) ((const char *[]){__VA_ARGS__})
#define VALUES(...) ((const OrtValue *[]){__VA_ARGS__})
#define ELEMENT(name) ((ONNXTensorElementDataType)SARD_##name)

/* The tour's own allocator, which counts its blocks. */
extern OrtAllocator counting;
extern _Atomic int live_blocks;
extern OrtMemoryInfo *cpu;
extern OrtEnv *env;

OrtValue *floats(float *data, const int64_t *shape, size_t rank);
OrtValue *strings(const char *const *texts, size_t count);

/* Each prints its argument, and then frees it. */
void show_text(const char *label, char *text);
void show_type(const char *label, OrtTypeInfo *info);
void show_value(const char *label, OrtValue *value);

/* Releases the options. */
OrtSession *open_model(const char *path, OrtSessionOptions *options);
OrtSessionOptions *new_options(void);
void *read_file(const char *path, size_t *size);

/* Runs a model that works like linear.onnx on the row 1, 2, 3, and shows the output y. */
void show_linear(const char *label, OrtSession *session, const OrtRunOptions *options);

void tour_environments(void), tour_memory(void), tour_values(void), tour_sessions(void);
void tour_options(void), tour_providers(void), tour_runs(void), tour_threads(void), tour_cuda(void);
void tour_operators(void);

#endif
