/* The services and methods that gRPC offers. */
#ifndef SERVER_GRPC_SERVICES_H
#define SERVER_GRPC_SERVICES_H

#include "server/grpc/call.h"

typedef struct grpc_method {
    const char *name;
    const proto_call *messages;

    /* Answers the message in the call's body. */
    void (*handle)(grpc_call *call);

    /* For a method whose request is small: answers that request, which has been decoded. */
    void (*answer)(grpc_call *call, query *q, const json_t *request);

    /* For a method that is one of the core's queries. If the response has the query's answer in a
     * field, `wrapper` is the name of that field. */
    query_function *ask;
    const char *wrapper;

    bool is_stream;  /* in both directions */
    bool is_open;    /* It needs no token, because health probes send none. */
    bool runs_model; /* Its messages may be large. */
} grpc_method;

typedef struct grpc_service {
    const char *package, *name;
    const grpc_method *methods; /* The last has no name. */
} grpc_service;

/* The last has no name. */
extern const grpc_service grpc_services[];

/* Finds the method of a path such as "/PACKAGE.SERVICE/METHOD", or returns NULL. */
const grpc_method *services_find(const char *path);

/* Replies with the method's response, and releases `owned`. NULL stands for a failed allocation. */
void services_reply(grpc_call *call, json_t *owned);

/* infer.c */
void grpc_infer(grpc_call *call);
extern const inference_protocol grpc_inference;

/* reflection.c */
void grpc_reflect(grpc_call *call, query *q, const json_t *request);
extern const proto_call reflection_messages;

#endif
