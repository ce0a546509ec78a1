/* Asynchronous runs, and one session on many threads. Other threads call the library directly. */
#include "tour.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

enum {
    RUN_COUNT = 16
};

typedef struct pending_run {
    float row[3];
    OrtValue *x, *y;
    size_t count;
    OrtStatus *status;
    OrtSession *released; /* by the callback */
    pthread_t thread;
    sem_t done;
} pending_run;

static const char *const x_name = "x", *const y_name = "y", *const wrong_name = "z";

static void finish(void *user, OrtValue **outputs, size_t count, OrtStatus *status) {
    pending_run *run = user;
    expect(status || outputs == &run->y);
    run->count = count;
    run->status = status;
    run->thread = pthread_self();
    if (run->released)
        direct->ReleaseSession(run->released);
    sem_post(&run->done);
}

static void prepare(pending_run *run, float first) {
    *run = (pending_run){.row = {first}};
    run->x = floats(run->row, SHAPE(1, 3));
    sem_init(&run->done, 0, 0);
}

static OrtStatus *start(const OrtApi *api, OrtSession *session, const OrtRunOptions *options,
                        const char *const *output, pending_run *run) {
    return api->RunAsync(session, options, &x_name, (const OrtValue **)&run->x, 1, output, 1,
                         &run->y, finish, run);
}

static void show_run(const char *label, pending_run *run) {
    sem_wait(&run->done);
    note("%s: %zu outputs, on another thread %d", label, run->count,
         !pthread_equal(run->thread, pthread_self()));
    if (run->status)
        note_failure(label, run->status, NULL, true);
    else
        show_value(label, run->y);
    ort->ReleaseValue(run->x);
}

static void *run_often(void *session) {
    for (int turn = 0; turn < 50; turn++) {
        float row[] = {(float)turn, 0, 0};
        OrtValue *x, *y = NULL;
        OrtEnv *same;
        void *data;
        expect(!direct->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "", &same));
        expect(!direct->CreateTensorWithDataAsOrtValue(cpu, row, sizeof row, SHAPE(1, 3),
                                                       ELEMENT(FLOAT32), &x));
        expect(!direct->Run(session, NULL, &x_name, VALUES(x), 1, &y_name, 1, &y));
        expect(!direct->GetTensorMutableData(y, &data) && *(float *)data == 2 * row[0] + 10);
        direct->ReleaseValue(x);
        direct->ReleaseValue(y);
        direct->ReleaseEnv(same);
    }
    return NULL;
}

static void tour_termination(void) {
    OrtSession *session = open_model("endless.onnx", new_options());
    OrtRunOptions *options;
    OK(CreateRunOptions, &options);
    pending_run run;
    prepare(&run, 1);
    need_success("RunAsync", start(direct, session, options, &y_name, &run));
    usleep(20000);
    expect(!direct->RunOptionsSetTerminate(options));
    sem_wait(&run.done);
    expect(run.status && strstr(direct->GetErrorMessage(run.status), "terminate flag"));
    direct->ReleaseStatus(run.status);
    ort->ReleaseValue(run.x);
    ort->ReleaseRunOptions(options);
    ort->ReleaseSession(session);
}

static void release_with_runs_pending(void) {
    pending_run runs[RUN_COUNT];
    for (int in_callback = 0; in_callback < 2; in_callback++) {
        OrtSession *session = open_model("linear.onnx", new_options());
        for (int i = 0; i < RUN_COUNT; i++)
            prepare(&runs[i], (float)i);
        runs[RUN_COUNT - 1].released = in_callback ? session : NULL;
        for (int i = 0; i < RUN_COUNT; i++)
            need_success("RunAsync", start(direct, session, NULL, &y_name, &runs[i]));
        if (!in_callback)
            direct->ReleaseSession(session);
        for (int i = 0; i < RUN_COUNT; i++) {
            expect((in_callback ? sem_wait : sem_trywait)(&runs[i].done) == 0 && !runs[i].status);
            direct->ReleaseValue(runs[i].x);
            direct->ReleaseValue(runs[i].y);
        }
    }
}

void tour_threads(void) {
    OrtSession *session = open_model("linear.onnx", new_options());
    pending_run run;
    prepare(&run, 5);
    need_success("RunAsync", start(ort, session, NULL, &y_name, &run));
    show_run("asynchronous", &run);
    prepare(&run, 5);
    need_success("RunAsync", start(ort, session, NULL, &wrong_name, &run));
    show_run("asynchronous and wrong", &run);

    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        expect(pthread_create(&threads[i], NULL, run_often, session) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    ort->ReleaseSession(session);
    tour_termination();
    only_on_sard(release_with_runs_pending);
}
