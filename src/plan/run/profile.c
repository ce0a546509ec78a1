#include "plan/run/profile.h"

#include "base/log.h"
#include "base/os/machine.h"

enum {
    MAX_EVENTS = 1000000
};

static void add_event(profile *log, const profile_event *event) {
    profile_event *events = NULL;
    if (log->count < MAX_EVENTS)
        events = memory_reserve(NULL, log->events, &log->capacity, log->count + 1, sizeof *events);
    if (events) {
        log->events = events;
        events[log->count++] = *event;
    } else if (!log->has_dropped) {
        log->has_dropped = true;
        log_message(SARD_LOG_WARNING, "the profile is full after %zu events", log->count);
    }
}

void profile_record(profile *log, const step *s, const char *kernel, double flops, int64_t start) {
    int64_t duration = clock_nanoseconds() - start;
    add_event(log, &(profile_event){.step = s,
                                    .kernel = kernel,
                                    .flops = flops,
                                    .start = start,
                                    .duration = duration,
                                    .lanes = 1});
}

void profile_take(profile *log, profile *other, int thread, int lanes) {
    for (size_t i = 0; i < other->count; i++) {
        other->events[i].thread = thread;
        other->events[i].lanes = lanes;
        add_event(log, &other->events[i]);
    }
    profile_clear(other);
}

void profile_name_provider(profile *log, const char *name) {
    if (!log->has_dropped)
        log->events[log->count - 1].provider = name;
}

static void write_step(const profile_event *event, text *out) {
    const step *s = event->step;
    text_format(out, ",\"args\":{\"op_name\":\"");
    /* An operator's name comes from its definition, so it needs no escaping. */
    for (int k = 0; k < s->node_count; k++)
        text_format(out, "%s%s", k ? "+" : "", s->nodes[k]->op->name);
    text_format(out, "\",\"kernel\":\"%s\",\"provider\":\"%s\",\"flops\":%.0f,\"lanes\":%d}",
                event->kernel, profile_event_provider(event), event->flops, event->lanes);
}

void profile_write(const profile *log, text *out) {
    int64_t process = process_id();
    for (size_t i = 0; i < log->count; i++) {
        const profile_event *event = &log->events[i];
        text_json_next(out, NULL);
        text_format(out, "\n{");
        const char *own_name = event->kernel ? event->kernel : "model_run";
        text_json_field(out, "name", event->step ? event->step->nodes[0]->name : own_name);
        text_json_field(out, "cat", event->step ? "Node" : event->kernel ? "Planner" : "Session");
        text_format(out, ",\"ph\":\"X\",\"pid\":%" PRId64 ",\"tid\":%d,\"ts\":%.3f,\"dur\":%.3f",
                    process, event->thread, (double)event->start / 1e3,
                    (double)event->duration / 1e3);
        if (event->step)
            write_step(event, out);
        else
            text_format(out, ",\"args\":{}");
        text_format(out, "}");
    }
}

void profile_clear(profile *log) {
    memory_free(log->events);
    *log = (profile){.is_on = log->is_on};
}
