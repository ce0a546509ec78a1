/* The interface between the planner and a provider, such as the CPU or a GPU.
 *
 * A step is one node, or several fused ones, that run together. A provider is a list of step kinds,
 * such as "conv" or "softmax". When a model is prepared, each node is offered to them in turn, and
 * a node that none takes runs on its operator's plain kernel. For each new set of input shapes,
 * every step is bound: it emits tasks, which are the calls that a run makes. */
#ifndef PLAN_PROVIDER_H
#define PLAN_PROVIDER_H

#include "base/device.h"
#include "ops/core/op.h"

typedef struct preparer preparer;
typedef struct binder binder;
typedef struct step step;

typedef struct step_kind {
    const char *name; /* unique within the provider */
    /* Takes the node with preparer_add_step, or leaves it. Only a step kind that fuses nodes or
     * packs weights needs this. See prepare/prepare.h. */
    sard_status (*claim)(preparer *p, node *n);
    /* Whether the step kind can run this node alone and without parameters, judging by its facts.
     * It is asked if `claim` leaves the node, and at bind if a fused step has to be split. */
    bool (*accepts)(const node *n);
    /* Emits the step's tasks. Shapes are known, and some output has elements. See bind/bind.h. */
    sard_status (*bind)(binder *b, const step *s);
    /* Works like `claim`, for a pattern that includes nodes before this one. Only the first
     * provider is asked, and it sees every node in this way before any other claim is made. */
    sard_status (*claim_ahead)(preparer *p, node *n);
    /* Its `bind` takes float32 values that are stored in 16 bits as they are. See bind/bind.h. */
    bool reads_narrow;
} step_kind;

typedef struct provider {
    const char *name;
    const step_kind *const *kinds; /* in order of preference; ends with NULL */
    /* Emits a copy between tensors of one type and shape, with any strides. */
    void (*bind_copy)(binder *b, const struct provider *self, const tensor *to, const tensor *from);
    /* The device that holds the tensors of this provider's steps, or NULL for the host. */
    const device *device;
    /* Says, in a constant text, why the node was not taken. Only a device's provider needs this. */
    const char *(*why_not)(const node *n);
    /* A GPU's choice of tactics for the model, or NULL. See gpu/tactics/choices.h. */
    struct tactic_table *tactics;
} provider;

struct step {
    const provider *provider; /* NULL for a plain kernel, whose `kind` is NULL too */
    const step_kind *kind;
    node **nodes; /* in an order in which they could run */
    int node_count;
    /* The step runs in place of the node at this position, which by default is its last node. */
    int position;
    bool is_early; /* a shape depends on it, so it is evaluated at bind */
    /* An early step that computes the length of a cache. It runs unbound, ahead of all others, so
     * that the sizes which it reads select no plan. */
    bool is_length;
    /* The step kind's data. It names weights by number, and values by their place in `nodes`. */
    void *parameters;
    size_t parameter_size;
};

static inline const char *step_provider_name(const step *s) {
    return s->provider ? s->provider->name : "cpu";
}

static inline const node *step_last_node(const step *s) {
    return s->nodes[s->node_count - 1];
}

#endif
