/* A stage bound to one set of input shapes: a flat list of tasks over one slab. Internal to the
 * planner. */
#ifndef PLAN_BIND_PLAN_H
#define PLAN_BIND_PLAN_H

#include "plan/bind/bind.h"
#include "plan/program.h"

typedef enum storage_place {
    PLACE_FIXED, /* a constant, or a value computed at bind */
    PLACE_SLAB,
    PLACE_WORKERS,         /* in the slab too, once that is laid out, and never given back */
    PLACE_DEVICE_CONSTANT, /* on a device for as long as the plan lasts */
    PLACE_CALLER           /* an input or output of the stage, which moves from run to run */
} storage_place;

/* A stretch of memory, and the operands that view it. */
typedef struct storage {
    storage_place place;
    size_t size;
    int first_use, last_use; /* in steps */
    size_t offset;           /* in the slab */
    struct operand *operands;
    struct storage *next;
    const device *device; /* NULL for the host */
    char *address;        /* on a device: a constant's, or where the storage lay in the last run */
    const void *contents; /* of a resident that the plan uploads; NULL for zeros */
    const stage_value *entering; /* the stage's input that lies here, if any */
} storage;

typedef struct operand {
    tensor view;      /* first, so that the tensors handed to steps lead back here */
    storage *storage; /* NULL while only the shape is known */
    int64_t offset;   /* in bytes */
    struct operand *next_in_storage;
    struct operand *copy; /* the same value in another layout or memory, if a step asked for one */
    bool is_in_memory;    /* its storage is not PLACE_FIXED */
    bool has_changed;     /* since the plan's first bind: see journal.h */
} operand;

typedef struct task {
    task_function *run;
    const void *arguments;
    const step *step;
    const char *kernel;
    double flops;
    struct task *next;
    bool is_launch;
    cuda_graph *kept; /* of the launches from this one to `last_kept` */
    struct task *last_kept;
    double kept_work;
} task;

typedef struct index_check {
    const node *node;
    int number;
    struct index_check *next;
} index_check;

typedef struct plan {
    arena memory; /* holds the plan itself too */
    task *tasks;
    operand **inputs, **outputs; /* as the stage lists them. A key input holds its contents. */
    storage *storages;           /* in order of first use */
    operand *worker_space;       /* may be NULL */
    size_t slab_size;
    const void *slab; /* the one that the operands point into now */
    struct plan *next_in_cache;
    bool grows; /* as in its request */
    struct growth *growths;
    struct journal *journal; /* may be NULL */

    /* Where there is a device. */
    size_t device_slab_size;
    buffer *block;   /* the residents that are the plan's own */
    operand *faults; /* an index_fault for each check */
    index_check *checks;
    index_fault *faults_seen;
    const device *graph_device; /* NULL while no task has a recording */
    bool may_hold_faults, cannot_capture;
    bool is_steady; /* nothing on the device has moved since the run before */
} plan;

typedef struct bind_request {
    const program *prepared;
    const subgraph_plan *owner;
    const stage *stage;
    const tensor *frame;
    operand **operands; /* working space, by value id */
    op_runtime *runtime;
    sard_error *error;
    tensor *const *output_buffers; /* see executor_run */
    table *reported;               /* the nodes that were said to leave the device at bind */
    bool grows;                    /* see executor_grow_caches */
    bool keeps_journal;            /* only where it grows */
} bind_request;

struct binder {
    const bind_request *request;
    plan *plan;
    arena *memory;
    bool is_again;              /* the plan was bound before */
    struct step_record *record; /* while a step's notes are taken */
    step *step;
    int time;
    const device *place; /* the memory in which values are now read and written */
    task **task_tail;
    storage **storage_tail;
    const tensor **call_tensors; /* for binder_call */
    size_t call_capacity;
    operand spare; /* stands in after a failure */
    sard_status status;
};

sard_status plan_bind(const bind_request *request, plan **result);
void plan_destroy(plan *bound);

/* For a plan whose journal pays, and a request that grows. After a failure, destroy the plan. */
sard_status plan_bind_again(const bind_request *request, plan *bound);

void steps_prefetch(step *const *steps, int count);

void plan_destroy_graphs(plan *bound);

/* Where a result of the graph is wanted. */
static inline const device *output_device(tensor *const *output_buffers, int result) {
    return output_buffers && output_buffers[result] ? output_buffers[result]->device : NULL;
}

static inline void operand_attach(operand *target, storage *memory, int64_t offset) {
    target->storage = memory;
    target->offset = offset;
    target->is_in_memory = memory->place != PLACE_FIXED;
    if (target->is_in_memory) {
        target->view.data = NULL;
        target->next_in_storage = memory->operands;
        memory->operands = target;
    }
}

static inline void binder_enlist(binder *b, storage *memory) {
    *b->storage_tail = memory;
    b->storage_tail = &memory->next;
}

static inline void storage_move(const storage *memory, char *start) {
    for (operand *view = memory->operands; view; view = view->next_in_storage)
        view->view.data = start + view->offset;
}

/* Uploads what the plan keeps on the device, and points the operands of all residents there. */
sard_status plan_upload_constants(plan *bound, stream *queue, sard_error *error);

/* Gives each slab storage in the memory of `where` an offset, and sets that slab's size. `steps` is
 * above every last use. */
sard_status plan_lay_out(plan *bound, const device *where, int steps, arena *temporary,
                         sard_error *error);

/* For plan_bind. Each records a failure in the binder, and then gives something harmless. */
operand *binder_new_operand(binder *b, const tensor *view);
operand *binder_operand(binder *b, const value *v);
void binder_give_storage(binder *b, operand *target, storage_place place);
operand *binder_copy_as(binder *b, operand *source, const int64_t *strides);
const tensor *binder_touch(binder *b, operand *used);
/* The operand with the same strides in the other memory. Without `may_share` it is in the slab. */
operand *binder_move(binder *b, operand *source, const device *where, bool may_share);
/* The forms of a constant, linked by `copy`, with one in the present place first if there is one.
 */
operand *binder_add_device_constants(binder *b, const value *constant, operand *on_host);

#endif
