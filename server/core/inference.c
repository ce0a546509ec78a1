/* The event loop's side of an inference. It queues the request, and sends the worker's answer. */
#include "server/core/core.h"

#include "frontend/console.h"

#include <event2/event.h>
#include <math.h>

static const struct timeval sweep_interval = {.tv_usec = 10000};

/* Counts the request as answered, and returns the client to send that answer to. */
static peer *conclude(exchange *job, int status) {
    double seconds = clock_seconds() - job->arrival;
    metrics_count_request(&job->served->metrics, status, seconds);
    statistics_count_request(&job->served->statistics, job, status, seconds);
    peer *client = job->client;
    client->job = NULL;
    job->client = NULL;
    return client;
}

static void refuse(exchange *job, int status, const char *message) {
    job->protocol->refuse(conclude(job, status), status, message);
}

static void retire(server *self, exchange *job) {
    served_model *served = job->served;
    if (job->pending_link)
        *job->pending_link = job->next_pending;
    if (job->next_pending)
        job->next_pending->pending_link = job->pending_link;
    peers_release(&self->clients, job->held_bytes);
    exchange_free(job);
    served_model_release(served);
}

/* Takes an answered request out of its queue, or else ends its run. */
static void abandon(server *self, exchange *job) {
    job->is_abandoned = true;
    if (served_model_withdraw(job->served, job))
        retire(self, job);
}

exchange *inference_create(served_model *served, peer *client, const inference_protocol *protocol) {
    exchange *job = exchange_create(&served->signature, protocol);
    if (!job) {
        protocol->refuse(client, STATUS_FAILED, "out of memory");
        return NULL;
    }
    job->served = served_model_retain(served);
    job->client = client;
    job->body = client->body;
    job->held_bytes = client->held_bytes;
    job->arrival = clock_seconds();
    client->job = job;
    client->body = (request_body){0};
    client->held_bytes = 0;
    return job;
}

void inference_refuse(server *self, exchange *job, int status, const char *message) {
    refuse(job, status, message);
    retire(self, job);
}

void inference_submit(server *self, exchange *job) {
    job->deadline = fmin(job->arrival + self->settings.deadline_seconds, job->client->deadline);
    if (!served_model_submit(job->served, job)) {
        inference_refuse(self, job, STATUS_UNAVAILABLE, "the model's queue is full");
        return;
    }
    if (self->clients.is_stopping)
        served_model_flush(job->served);
    job->next_pending = self->pending;
    if (self->pending)
        self->pending->pending_link = &job->next_pending;
    job->pending_link = &self->pending;
    self->pending = job;
    if (!evtimer_pending(self->sweep, NULL))
        evtimer_add(self->sweep, &sweep_interval);
}

void inference_cancel(server *self, peer *client) {
    exchange *job = client->job;
    if (!job)
        return;
    conclude(job, STATUS_CLIENT_GONE);
    abandon(self, job);
}

void inference_collect(server *self) {
    for (exchange *job = mailbox_take_all(&self->inbox), *next; job; job = next) {
        next = job->next;
        statistics_count_run(&job->served->statistics, job);
        if (job->client && job->status == STATUS_OK)
            job->protocol->send(conclude(job, STATUS_OK), job);
        else if (job->client)
            refuse(job, job->status, job->error.message);
        retire(self, job);
    }
}

void inference_sweep(evutil_socket_t unused, short events, void *user) {
    (void)unused, (void)events;
    server *self = user;
    double now = clock_seconds();
    for (exchange *job = self->pending, *next; job; job = next) {
        next = job->next_pending;
        /* Most requests are answered sooner than this, which spares them a system call. */
        bool may_be_gone = job->protocol->is_gone && now - job->arrival > 0.25;
        if (job->client && now > job->deadline)
            refuse(job, STATUS_DEADLINE, "the request passed its deadline");
        else if (job->client && may_be_gone && job->protocol->is_gone(job->client))
            refuse(job, STATUS_CLIENT_GONE, "the client closed the connection");
        if (!job->client)
            abandon(self, job);
    }
    if (self->pending)
        evtimer_add(self->sweep, &sweep_interval);
}
