/* A plan is a stage bound to one set of input shapes: a flat list of tasks, whose intermediate
 * tensors lie in one block of memory, the slab. This header is internal to the planner. */
#ifndef PLAN_BIND_PLAN_H
#define PLAN_BIND_PLAN_H

#include "plan/bind/bind.h"
#include "plan/program.h"

typedef enum storage_place {
    PLACE_FIXED, /* a constant, or a value computed at bind */
    PLACE_SLAB,
    PLACE_WORKERS,         /* the workers' memory; joins the slab at layout, and is never reused */
    PLACE_DEVICE_CONSTANT, /* on a device for as long as the plan lasts */
    PLACE_CALLER           /* an input or output of the stage, which moves from run to run */
} storage_place;

/* A range of memory, and the operands that view it. */
typedef struct storage {
    storage_place place;
    size_t size;
    int first_use, last_use; /* in steps */
    size_t offset;           /* in the slab */
    struct operand *operands;
    struct storage *next;
    const device *device; /* NULL for the host */
    char *address;        /* on a device: a constant's, or where the storage lay in the last run */
    const void *contents; /* of a device constant that the plan uploads; NULL for zeros */
    const stage_value *entering; /* the stage's input that lies here, if any */
    bool is_updated_in_place;    /* an output of the stage lies here too */
} storage;

/* A tensor of the plan, and its place in a storage. */
typedef struct operand {
    tensor view;      /* first, so that the tensors handed to steps lead back here */
    storage *storage; /* NULL while only the shape is known */
    int64_t offset;   /* in bytes */
    struct operand *next_in_storage;
    struct operand *copy; /* the same value in another layout or memory, if a step asked for one */
    bool is_in_memory;    /* its storage is not PLACE_FIXED */
    bool has_changed;     /* since the plan's first bind: see journal.h */
    bool shares_past;     /* of an output of the stage: see in_place.h */
    bool is_narrow;       /* it holds a float32 value in 16 bits */
    const tensor *declared; /* if a node's output is narrow, this is its view with float32 */
} operand;

typedef struct task {
    task_function *run;
    const void *arguments;
    const step *step;
    const char *kernel;
    double flops;
    struct task *next;
    bool is_launch, suits_graph;
    cuda_graph *captured; /* holds the launches from this one to `last_captured` */
    struct task *last_captured;
    double captured_work;
} task;

typedef struct index_check {
    const node *node;
    int number;
    const char *subject; /* set by binder_range_checks */
    bool is_overflow;    /* it is for binder_overflow_check */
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
    struct slack *slacks; /* NULL, or by input of the stage */
    struct length_tie *length_ties;
    struct journal *journal; /* may be NULL */
    struct slices *slices;   /* NULL, or the plans that run in place of this one's tasks */

    /* The remaining fields are used only with a device. */
    size_t device_slab_size;
    buffer *block;   /* holds the device constants that belong to this plan */
    operand *faults; /* an index_fault for each check */
    index_check *checks;
    index_fault *faults_seen;
    int32_t guard_number;               /* names it in a fault_report; 0 until it is guarded */
    struct caller_value *caller_values; /* see device/static_values.h */
    size_t static_size;
    const device *graph_device;             /* NULL while no task has a CUDA graph */
    const task *first_launch, *last_launch; /* NULL before the first run */
    bool needs_host;                        /* some task is no launch; set with those */
    double work;                            /* of all its launches; see device/offload.c */
    double budget; /* the most work that the device's clock has shown to fit between two waits */
    double cut_at; /* the budget at which a graph was ended early, or 0 */
    bool may_hold_faults, cannot_capture;
    bool is_wide;           /* as in its request */
    const node *overflowed; /* the first whose result did not fit float16 in the latest run */
    bool is_steady;         /* nothing on the device has moved since the run before */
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
    table *reported;               /* the nodes already logged as falling back on the CPU */
    bool is_rehearsal;             /* see rehearse.h; there is no stream, and no `reported` */
    bool grows;                    /* see executor_grow_caches */
    bool keeps_journal;            /* set only together with `grows` */
    bool is_wide;                  /* no activation may be rounded to 16 bits */
} bind_request;

struct binder {
    const bind_request *request;
    plan *plan;
    arena *memory;
    bool is_again;              /* the plan was bound before */
    struct step_record *record; /* set while the journal takes notes on a step */
    step *step;
    int time;
    const device *place; /* the memory in which values are now read and written */
    bool reads_narrow;   /* as the step kind that is being bound says */
    task **task_tail;
    storage **storage_tail;
    const tensor **call_tensors; /* for binder_call */
    size_t call_capacity;
    table shared;  /* for binder_share */
    operand spare; /* stands in after a failure */
    sard_status status;
};

sard_status plan_bind(const bind_request *request, plan **result);
void plan_destroy(plan *bound);

/* Binds a plan to new shapes by replaying its journal. It requires journal_pays, and a request with
 * `grows`. After a failure, the caller destroys the plan. */
sard_status plan_bind_again(const bind_request *request, plan *bound);

void steps_prefetch(step *const *steps, int count);

void plan_destroy_graphs(plan *bound);

/* The device on which the caller wants an output of the graph, or NULL for the host. */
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

/* Moves the uploads of the stage's inputs to its start, and the downloads of its outputs to its
 * end, so that they do not cut a CUDA graph. Call it before plan_lay_out. */
void plan_gather_transfers(plan *bound);

/* Uploads the plan's own device constants, and points every constant's operands at the device. */
sard_status plan_upload_constants(plan *bound, stream *queue, sard_error *error);

/* Gives an offset to each slab storage on the device `where`, and sets the size of that slab.
 * `steps` is greater than every `last_use`. */
sard_status plan_lay_out(plan *bound, const device *where, int steps, arena *temporary,
                         sard_error *error);

/* The functions below store a failure in the binder, and then return a harmless value. */
operand *binder_new_operand(binder *b, const tensor *view);
operand *binder_operand(binder *b, const value *v);
void binder_give_storage(binder *b, operand *target, storage_place place);
operand *binder_copy_as(binder *b, operand *source, const int64_t *strides);
/* Copies an operand on a device to another type of float. NULL strides keep its own. */
operand *binder_convert(binder *b, operand *source, const int64_t *strides, sard_type type);
/* Notes that a node's output, whose view is complete, is narrow. */
void binder_mark_narrow(binder *b, operand *output);
const tensor *binder_touch(binder *b, operand *used);
/* Copies an operand between the host and the device, keeping its strides. With `may_share`, data
 * that is known at bind becomes a device constant. Any other copy is in the slab. */
operand *binder_move(binder *b, operand *source, const device *where, bool may_share);
/* Lists a constant's copies, chained by `copy`. One in the binder's `place` comes first. */
operand *binder_add_device_constants(binder *b, const value *constant, operand *on_host);

#endif
