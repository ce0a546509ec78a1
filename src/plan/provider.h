/* What a provider gives the planner. A provider is a list of step kinds. While preparing, each node
 * is offered to them in turn; one that nobody takes runs on its plain kernel. For each new input
 * shape, a step then binds: it emits the tasks that a run walks through. */
#ifndef PLAN_PROVIDER_H
#define PLAN_PROVIDER_H

#include "base/device.h"
#include "ops/core/op.h"

typedef struct preparer preparer;
typedef struct binder binder;
typedef struct step step;

typedef struct step_kind {
    const char *name; /* unique within the provider */
    /* For a kind that fuses nodes or packs weights: takes the node with preparer_add_step, or
     * leaves it. See prepare.h. */
    sard_status (*claim)(preparer *p, node *n);
    /* For a kind that can run a node alone, with no parameters. Asked after `claim` has left the
     * node, and at bind for the nodes of a fused step whose guard failed. It judges by the facts.
     */
    bool (*accepts)(const node *n);
    /* The shapes of all the step's values are known by now, and not every output is empty. See
     * bind.h. */
    sard_status (*bind)(binder *b, const step *s);
    /* Like `claim`, for a pattern that reaches back from the node. The first provider's kinds are
     * offered every node in this way before any other claim is made. */
    sard_status (*claim_ahead)(preparer *p, node *n);
} step_kind;

typedef struct provider {
    const char *name;
    const step_kind *const *kinds; /* in order of preference; ends with NULL */
    /* Emits a copy between tensors of one type and shape, with any strides. */
    void (*bind_copy)(binder *b, const struct provider *self, const tensor *to, const tensor *from);
    /* NULL for the host's provider. The tensors that a step of another reads and writes are there.
     */
    const device *device;
    /* With a device: why its kinds leave this node, as a constant text. */
    const char *(*why_not)(const node *n);
} provider;

struct step {
    const provider *provider; /* NULL for a plain kernel, and then `kind` is too */
    const step_kind *kind;
    node **nodes; /* in an order in which they could run */
    int node_count;
    /* The step runs where the node with this position stood. By default that is its last node. */
    int position;
    bool is_early; /* a shape depends on it, so it is evaluated at bind */
    /* It names weights by their number, and values by their place among the step's nodes. */
    void *parameters;
    size_t parameter_size;
};

static inline const node *step_last_node(const step *s) {
    return s->nodes[s->node_count - 1];
}

#endif
