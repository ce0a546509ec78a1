/* A loaded model. model.c also defines sard.h's functions that count and give its ports. */
#ifndef SESSION_MODEL_H
#define SESSION_MODEL_H

#include "plan/program.h"
#include "session/options.h"
#include "session/rows.h"

struct sard_model {
    atomic_size_t references; /* the caller's, and one for each context and pool */
    atomic_int context_count;
    allocator *account;
    bool has_random_nodes; /* without any, runs are not counted */
    optional_seed seed;
    atomic_uint_fast64_t run_count; /* each run draws the random numbers of its own number */
    run_settings run;
    optimize_level optimize;
    const provider *providers[3]; /* ends with NULL; the last is the CPU's */
    provider accelerator;         /* the first, where it is a GPU's */
    program *prepared;
    /* In `prepared`, an input that has a default is a constant. Only a model with such inputs has
     * this second program, in which they are open, for the runs that feed one. */
    program *open;
    tensor *defaults;         /* by input; without data for one that has none */
    struct container *engine; /* NULL, or what holds the programs' weights */
    struct model_files *files;
    table inputs_by_name, outputs_by_name; /* of ports */
    sard_port *inferred_outputs;
    row_verdict rows;
};

static inline bool model_has_gpu(const sard_model *model) {
    return model->providers[1] != NULL;
}

static inline const provider *model_cpu(const sard_model *model) {
    return model->providers[model_has_gpu(model)];
}

/* Builds the tables of ports by name. The model must have its programs. */
sard_status model_index_ports(sard_model *model, sard_error *error);

/* As sard_model_output_operator, for an output that exists. */
const char *model_output_operator(const sard_model *model, size_t index);

/* On failure the message lists the names that exist. */
sard_status model_find_input(const sard_model *model, const char *name, size_t *index,
                             sard_error *error);
sard_status model_find_output(const sard_model *model, const char *name, size_t *index,
                              sard_error *error);

void model_release_programs(sard_model *model);

/* Drops one reference. Accepts NULL and a half-built model. */
void model_release(sard_model *model);

#endif
