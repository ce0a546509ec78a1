/* The lists of custom operators that a program or a library adds to a session's options. */
#ifndef ONNXRUNTIME_DOMAINS_H
#define ONNXRUNTIME_DOMAINS_H

#include "onnxruntime/status.h"
#include "ops/plugin/plugin.h"

struct OrtCustomOpDomain {
    atomic_size_t references; /* its creator's, and one for each place in a domain_list */
    char *name;
    const OrtCustomOp **kernels; /* borrowed for as long as any session uses them */
    size_t count, capacity;
};

/* Start from `(domain_list){0}`. */
typedef struct domain_list {
    OrtCustomOpDomain **items;
    size_t count, capacity;
} domain_list;

/* Keeps the first `count`. With 0, the list owns nothing afterwards. */
void domains_truncate(domain_list *list, size_t count);

/* Lets a library add its domains. After a failure, the options have none of them. */
OrtStatus *domains_register(OrtSessionOptions *options, custom_operators_entry *entry);

#endif
