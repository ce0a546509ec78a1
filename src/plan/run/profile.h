/* The times of tasks and runs, kept until they are written as a Chrome trace. */
#ifndef PLAN_RUN_PROFILE_H
#define PLAN_RUN_PROFILE_H

#include "base/text.h"
#include "plan/provider.h"

typedef struct profile_event {
    const step *step;
    const char *kernel;
    double flops;
    int64_t start, duration; /* in nanoseconds */
    const char *provider;    /* NULL for the step's */
    int thread;
    int lanes; /* the threads that ran slices side by side, or 1 if the batch ran whole */
} profile_event;

static inline const char *profile_event_provider(const profile_event *event) {
    return event->provider ? event->provider : step_provider_name(event->step);
}

typedef struct profile {
    bool is_on;
    profile_event *events;
    size_t count, capacity;
    bool has_dropped;
} profile;

/* Adds an event that began at `start` and ends now. It is a task of the step `s`. If `s` is NULL it
 * is the planner's work named `kernel`, and if both are NULL it is a whole run. Events past a
 * million, or for which there is no memory, are dropped with a warning. */
void profile_record(profile *log, const step *s, const char *kernel, double flops, int64_t start);

/* Says where the latest task ran, which need not be where its step does. */
void profile_name_provider(profile *log, const char *name);

/* Moves the events of one of `lanes` threads that ran slices into `log`, under its number. */
void profile_take(profile *log, profile *other, int thread, int lanes);

/* Appends the events to a JSON array that is open. */
void profile_write(const profile *log, text *out);
void profile_clear(profile *log);

#endif
