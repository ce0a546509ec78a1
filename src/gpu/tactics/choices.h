/* The tactic of each matmul of a model. The table is filled while the model loads, and is only read
 * afterwards, so a run never times anything. */
#ifndef GPU_TACTICS_CHOICES_H
#define GPU_TACTICS_CHOICES_H

#include "base/table.h"
#include "gpu/tactics/tactic.h"

#define LIBRARY_TACTICS (1U << TACTIC_CUBLASLT | 1U << TACTIC_CUDNN)

typedef struct tactic_choice {
    uint8_t tactic; /* a tactic_number */
    uint8_t variant;
} tactic_choice;

/* The result of autotuning a problem. It is saved as it is. */
typedef struct tactic_verdict {
    uint64_t key; /* a hash of the problem, the card, the driver and the libraries' versions */
    tactic_choice exact;
    tactic_choice nearby; /* for the same layer at a size that was not tuned */
    uint8_t rejected;     /* a bit for each tactic whose variant 0 was wrong */
    uint8_t is_timed;     /* if not, the fields above hold no choice */
    uint8_t reserved[2];
} tactic_verdict;

/* The memory that one pointer of a problem reaches, as tensor_extent gives it. */
typedef struct operand_extent {
    sard_type type; /* SARD_TYPE_UNKNOWN if the pointer is unused */
    int64_t first;
    size_t size;
} operand_extent;

/* A matmul at the sizes of one bucket. Equal layers share one. */
typedef struct tuned_problem {
    gpu_matmul work; /* without pointers */
    operand_extent operands[MAX_POINTERS];
    const char *op_type, *node_name;
    bool is_optional; /* nothing says that the model will run at these sizes */
    tactic_verdict verdict;
    gpu_recording *recording; /* NULL unless a library was chosen, and could be recorded */
    uint64_t family;          /* equal for one layer at all sizes */
    struct tuned_problem *next, *next_in_family;
} tuned_problem;

/* Set the fields up to `may_capture`, the arena's account, and the tables' arena. */
typedef struct tactic_table {
    const gpu_device *gpu;
    const char *build; /* tells this build of Sard from any other */
    unsigned excluded; /* a bit for each tactic_number */
    bool allows_tf32;
    bool may_capture; /* a run may capture a library's launches */

    bool is_forced; /* the self-check has left one tactic, and wants this variant: */
    int default_variant;
    bool is_collecting, is_optional; /* binding now only adds problems, and optional ones */
    arena memory;
    table by_work, by_family;
    tuned_problem *first, *last; /* in the order of collection */
    size_t count;
} tactic_table;

void tactic_table_destroy(tactic_table *choices);

/* Adds the problem unless it is there. After false, return fail_memory(). */
bool tactic_table_add(tactic_table *choices, const tuned_problem *problem);

/* Whether the tactic is allowed and takes the work in this variant. `workspace` may be NULL. */
bool tactic_table_offers(const tactic_table *choices, const gpu_matmul *work, tactic_choice choice,
                         size_t *workspace);

/* The problem with exactly these sizes and types, or NULL. */
const tuned_problem *tactic_table_find(const tactic_table *choices, const gpu_matmul *work);

/* Gives the verdict for this work, or else that for the nearest size of the same layer, or else the
 * default. Tactics with a bit in `avoided` are passed over, but the tiled kernel remains. */
tactic_choice tactic_table_choose(const tactic_table *choices, const gpu_matmul *work,
                                  unsigned avoided);

/* The floating-point operations of the work. */
double work_flops(const gpu_matmul *work);

#endif
