/* The event loop's side of an inference. It queues the request, and sends the worker's answer. */
#include "server/server.h"

#include "frontend/console.h"

#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

static const char json_size_header[] = "Inference-Header-Content-Length";
static const struct timeval sweep_interval = {.tv_usec = 10000};

static void answer_error(exchange *job, int status, const char *message) {
    metrics_count_request(&job->served->metrics, status, clock_seconds() - job->arrival);
    reply_error(job->client, status, "%s", message);
    job->client = NULL;
}

static void answer(exchange *job) {
    if (job->status != STATUS_OK) {
        answer_error(job, job->status, job->error.message);
        return;
    }
    metrics_count_request(&job->served->metrics, STATUS_OK, clock_seconds() - job->arrival);
    if (job->answer_json_size) {
        char size[24];
        snprintf(size, sizeof size, "%zu", job->answer_json_size);
        connection_add_header(job->client, json_size_header, size);
    }
    connection_reply(job->client, STATUS_OK,
                     job->answer_json_size ? "application/octet-stream" : "application/json",
                     job->answer, job->answer_size);
    job->answer = NULL;
}

static void retire(server *self, exchange *job) {
    served_model *served = job->served;
    if (job->pending_link)
        *job->pending_link = job->next_pending;
    if (job->next_pending)
        job->next_pending->pending_link = job->pending_link;
    connections_release(&self->clients, job->held_bytes);
    exchange_free(job);
    served_model_release(served);
}

/* Returns false, having answered with an error, if the request does not get into the queue. */
static bool submit(exchange *job) {
    const http_parser *request = &job->client->request;
    const char *encoding = http_header(request, "Content-Encoding");
    const char *json_size = http_header(request, json_size_header);
    size_t digits = json_size ? strspn(json_size, "0123456789") : 0;
    if (json_size)
        job->json_size = strtoull(json_size, NULL, 10);
    if (encoding && strcasecmp(encoding, "identity") != 0)
        answer_error(job, STATUS_UNSUPPORTED_MEDIA, "compressed requests are not supported");
    else if (json_size && (digits == 0 || digits > 18 || json_size[digits]))
        answer_error(job, STATUS_BAD_REQUEST, "Inference-Header-Content-Length is not a number");
    else if (!served_model_submit(job->served, job))
        answer_error(job, STATUS_UNAVAILABLE, "the model's queue is full");
    return job->client != NULL;
}

void inference_begin(server *self, http_connection *client, served_model *served, bool is_predict) {
    if (!client->has_whole_body) {
        connection_read_body(client);
        return;
    }
    exchange *job = exchange_create(served->model);
    if (!job) {
        reply_error(client, STATUS_FAILED, "out of memory");
        return;
    }
    job->served = served_model_retain(served);
    job->client = client;
    job->held_bytes = connection_take_body(client, job->body);
    job->is_predict = is_predict;
    job->arrival = clock_seconds();
    job->deadline = job->arrival + self->settings.deadline_seconds;
    if (!submit(job)) {
        retire(self, job);
        return;
    }
    if (self->clients.is_stopping)
        served_model_flush(served);
    job->next_pending = self->pending;
    if (self->pending)
        self->pending->pending_link = &job->next_pending;
    job->pending_link = &self->pending;
    self->pending = job;
    if (!evtimer_pending(self->sweep, NULL))
        evtimer_add(self->sweep, &sweep_interval);
}

void inference_collect(server *self) {
    for (exchange *job = mailbox_take_all(&self->inbox), *next; job; job = next) {
        next = job->next;
        if (job->client)
            answer(job);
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
        bool is_old = now - job->arrival > 0.25;
        if (job->client && now > job->deadline)
            answer_error(job, STATUS_DEADLINE, "the request passed its deadline");
        else if (job->client && is_old && connection_is_orphaned(job->client))
            answer_error(job, STATUS_CLIENT_GONE, "the client closed the connection");
        if (job->client)
            continue;
        job->is_abandoned = true;
        if (served_model_withdraw(job->served, job))
            retire(self, job);
    }
    if (self->pending)
        evtimer_add(self->sweep, &sweep_interval);
}
