/* One inference request and its answer, on any protocol.
 *
 * The event loop creates it and frees it. From served_model_submit until the mailbox hands it back,
 * a worker owns it, except for the atomic fields and the last group of fields. */
#ifndef SERVER_CORE_EXCHANGE_H
#define SERVER_CORE_EXCHANGE_H

#include "frontend/failure.h"
#include "server/core/signature.h"
#include "server/net/peer.h"
#include "server/status.h"

#include <stdatomic.h>

/* Answers a client. The message matters only if the status is not STATUS_OK. */
typedef void outcome_function(peer *client, int status, const char *message);

typedef struct inference_protocol {
    /* A worker calls these. One turns the body into inputs and wanted outputs, and the other turns
     * those outputs into the answer. */
    sard_status (*read)(struct exchange *job);
    sard_status (*write)(struct exchange *job);

    /* The event loop calls one of these two, unless the client cancels its request. */
    void (*send)(peer *client, struct exchange *job);
    outcome_function *refuse;

    /* Is NULL if the protocol notices by itself that a client has left. */
    bool (*is_gone)(peer *client);
} inference_protocol;

typedef struct wanted_output {
    const served_port *output;
    bool is_binary;
    size_t class_count; /* for Triton's classification; 0 for the tensor itself */
} wanted_output;

/* What a request spent in each phase, in seconds. */
typedef struct exchange_times {
    double queue, read, run, write;
} exchange_times;

typedef struct exchange {
    const inference_protocol *protocol;
    const signature *signature;
    const sard_model *model;
    request_body body;
    size_t json_size; /* in HTTP, of the JSON before the binary data; SIZE_MAX if all is JSON */
    double arrival;   /* on clock_seconds */
    _Atomic double deadline;
    atomic_bool is_abandoned; /* The client has had an error, so the run may be cancelled. */

    bool is_parsed;
    char *id; /* from malloc, or NULL */
    size_t id_length;
    sard_tensor **inputs, **outputs; /* in the model's order */
    wanted_output *wanted;
    size_t wanted_count;
    unsigned char *is_wanted; /* the same outputs, in the model's order */
    bool is_binary_by_default;

    int status; /* 0 until there is an answer */
    sard_error error;
    struct evbuffer *answer;
    size_t answer_json_size; /* 0 unless binary data follows JSON */
    exchange_times times;
    int64_t rows, run_rows; /* its own, and those of the run that answered it */
    bool leads_run;         /* It was the first request of that run. */
    struct exchange *next;  /* in a queue, a batch or the mailbox */

    /* Only the event loop uses these. */
    struct served_model *served;
    peer *client;      /* NULL once answered */
    size_t held_bytes; /* its share of the total of bodies, which it keeps until it is freed */
    struct exchange *next_pending, **pending_link;
} exchange;

/* The body starts empty. Returns NULL when memory runs out. */
exchange *exchange_create(const signature *ports, const inference_protocol *protocol);
void exchange_free(exchange *job);

/* Gives the job the model's inputs, and frees the body. */
sard_status exchange_read(exchange *job);

/* Gives the job its answer, and frees the tensors. */
sard_status exchange_write(exchange *job);

/* Sets the status that goes with a failure whose message is in `error`. */
void exchange_fail(exchange *job, sard_status status);

/* The rest is for the protocols' readers and writers. */

#define REFUSE(job, ...) fail(&(job)->error, SARD_INVALID_ARGUMENT, __VA_ARGS__)

/* Fails for an input that the model lacks, or that the job already has. */
sard_status exchange_find_input(exchange *job, sard_string name, size_t *index);
sard_status exchange_check_datatype(exchange *job, size_t index, sard_string datatype);

typedef struct output_request {
    sard_string name;
    bool is_binary, has_shared_memory;
    double class_count; /* 0 for none; negative if it was not a count */
} output_request;

/* A request that asks for no output gets them all. */
sard_status exchange_want(exchange *job, const output_request *request);

/* Shortens the deadline by Triton's parameter "timeout", unless that is 0. */
void exchange_set_timeout(exchange *job, double microseconds);

/* Turns an output into a dense tensor whose type the Open Inference Protocol has. */
sard_status exchange_output_tensor(exchange *job, const wanted_output *wanted,
                                   const sard_tensor **result);

/* A run's output may be strided, or on a device. Call this before reading its elements. */
sard_status exchange_make_output_dense(exchange *job, size_t index, sard_error *error);

#endif
