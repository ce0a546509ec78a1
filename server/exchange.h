/* One inference request and its answer.
 *
 * The event loop creates it and frees it. From served_model_submit until the mailbox hands it back,
 * a worker owns it, except for the atomic fields and the last group of fields. */
#ifndef SERVER_EXCHANGE_H
#define SERVER_EXCHANGE_H

#include "frontend/failure.h"
#include "server/http/status.h"

#include <jansson.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct wanted_output {
    size_t index;
    bool is_binary;
} wanted_output;

typedef struct exchange {
    const sard_model *model;
    bool is_predict; /* GPUX's route, rather than the Open Inference Protocol */
    struct evbuffer *body;
    size_t json_size; /* the size of the JSON before the binary data; SIZE_MAX if all is JSON */
    double arrival;   /* on clock_seconds */
    _Atomic double deadline;
    atomic_bool is_abandoned; /* The client has had an error, so the run may be cancelled. */

    bool is_parsed;
    json_t *id;
    sard_tensor **inputs, **outputs; /* in the model's order */
    wanted_output *wanted;
    size_t wanted_count;
    unsigned char *is_wanted; /* the same outputs, in the model's order */

    int status; /* an http_status; 0 until there is an answer */
    sard_error error;
    char *answer;
    size_t answer_size;
    size_t answer_json_size; /* 0 unless binary data follows the JSON */
    struct exchange *next;   /* in a queue, a batch or the mailbox */

    /* Only the event loop uses these. */
    struct served_model *served;
    struct http_connection *client; /* NULL once answered */
    size_t held_bytes; /* its share of the total of bodies, which it keeps until it is freed */
    struct exchange *next_pending, **pending_link;
} exchange;

/* The body starts empty. Returns NULL when memory runs out. */
exchange *exchange_create(const sard_model *model);
void exchange_free(exchange *job);

/* Sets the HTTP status that goes with a failure whose message is in `error`. */
void exchange_fail(exchange *job, sard_status status);

#endif
