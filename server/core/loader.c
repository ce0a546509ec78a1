/* Loads, reloads and unloads models, while the event loop goes on serving the earlier ones. */
#include "server/core/core.h"

#include "frontend/console.h"

#include <stdlib.h>
#include <string.h>

typedef struct load_order {
    repository_change change;
    peer *client;
    outcome_function *done;
    struct load_order *next;
    char name[];
} load_order;

static void *carry_out(void *user) {
    server *self = user;
    loader *job = &self->loading;
    job->status = repository_load(&self->settings.source, &self->models, job->orders->change,
                                  &job->result, &job->error);
    job->has_finished = true;
    mailbox_wake(&self->inbox);
    return NULL;
}

/* A failure is told to the client that asked, or else logged. That of the first load is fatal. */
static void report(server *self, const load_order *order, int status, const char *message) {
    if (order->client) {
        order->done(order->client, status, message);
    } else if (status != STATUS_OK && order->change.kind == CHANGE_START) {
        self->status = fail(&self->error, SARD_IO_ERROR, "%s", message);
        server_stop(self);
    } else if (status != STATUS_OK && !self->clients.is_stopping) {
        console_line(stderr, "warning: nothing was reloaded: %s", message);
    }
}

static void finish_order(server *self, int status, const char *message) {
    load_order *order = self->loading.orders;
    self->loading.orders = order->next;
    report(self, order, status, message);
    free(order);
}

static void start_next(server *self) {
    while (self->loading.orders) {
        if (self->clients.is_stopping)
            finish_order(self, STATUS_UNAVAILABLE, "the server is shutting down");
        else if (thread_create(&self->loading.thread, carry_out, self) != 0)
            finish_order(self, STATUS_FAILED, "cannot start a thread");
        else
            return;
    }
}

void loader_order(server *self, repository_change change, peer *client, outcome_function *done) {
    load_order **link = &self->loading.orders, wanted = {change, client, done};
    for (; *link; link = &(*link)->next)
        if (change.kind == CHANGE_RELOAD && (*link)->change.kind == CHANGE_RELOAD &&
            *link != self->loading.orders)
            return;
    size_t size = change.name ? strlen(change.name) + 1 : 0;
    if (!(*link = malloc(sizeof wanted + size))) {
        report(self, &wanted, STATUS_FAILED, "out of memory");
        return;
    }
    **link = wanted;
    if (change.name)
        (*link)->change.name = memcpy((*link)->name, change.name, size);
    if (*link == self->loading.orders)
        start_next(self);
}

void loader_forget(server *self, const peer *client) {
    load_order **link = &self->loading.orders;
    while (*link && (*link)->client != client)
        link = &(*link)->next;
    load_order *order = *link;
    if (order && order == self->loading.orders) {
        order->client = NULL;
    } else if (order) {
        *link = order->next;
        free(order);
    }
}

/* Requests that are under way keep the models that they started on. */
static void replace_models(server *self, change_kind kind) {
    if (kind == CHANGE_RELOAD)
        repository_report_reload(&self->models, &self->loading.result);
    repository_clear(&self->models);
    self->models = self->loading.result;
    self->has_loaded = true;
    if (kind == CHANGE_START && self->on_loaded)
        self->on_loaded(self);
}

void loader_collect(server *self) {
    loader *job = &self->loading;
    if (!job->has_finished)
        return;
    thread_join(job->thread);
    job->has_finished = false;
    change_kind kind = job->orders->change.kind;
    if (job->status == SARD_OK) {
        bool has_failed = kind == CHANGE_LOAD && job->result.failed_count > 0;
        replace_models(self, kind);
        finish_order(self, has_failed ? STATUS_BAD_REQUEST : STATUS_OK, job->error.message);
    } else {
        repository_clear(&job->result);
        finish_order(self, job->status == SARD_FILE_NOT_FOUND ? STATUS_NOT_FOUND : STATUS_FAILED,
                     job->error.message);
        if (kind == CHANGE_START)
            self->status = job->status;
    }
    start_next(self);
}
