/* A model's inputs and outputs as its clients see them. They are the model's own, unless
 * config.pbtxt narrows their shapes, reshapes them, or lists only some of the outputs. */
#ifndef SERVER_CORE_SIGNATURE_H
#define SERVER_CORE_SIGNATURE_H

#include "frontend/layout.h"

#include <jansson.h>

typedef struct served_port {
    const sard_port *port;
    size_t index;             /* among the model's inputs or outputs */
    json_t *declaration;      /* its entry in config.pbtxt, or NULL */
    tensor_shape shape;       /* with the batch axis, and -1 for a size that varies */
    tensor_shape model_shape; /* what `shape` is reshaped from or to */
    bool is_reshaped;
} served_port;

typedef struct served_ports {
    served_port *items;
    size_t count;
} served_ports;

/* It never changes, so any thread may read it. */
typedef struct signature {
    char *name, *version;
    const sard_model *model;
    json_t *config; /* as config_read gives it; NULL if there is no config.pbtxt */
    served_ports inputs, outputs;
    bool declares_batch; /* The first axis is the batch, and config.pbtxt's dims leave it out. */
    bool has_batch_axis; /* That is declared, or else it is how every input and output looks. */
} signature;

/* Fails if the configuration contradicts the model. The caller clears the result either way. */
sard_status signature_create(signature *result, const char *name, const char *version,
                             const sard_model *model, json_t *config, sard_error *error);
void signature_clear(signature *ports);

/* Returns NULL if clients do not see that input or output of the model. */
const served_port *signature_find(const served_ports *ports, size_t index);

/* Checks a dense tensor against its port's declaration, and replaces it if that reshapes it. */
sard_status signature_adapt(const served_port *port, bool is_input, sard_tensor **tensor,
                            sard_error *error);

/* Describes ports for the protocol's model metadata. */
json_t *signature_metadata(const served_ports *ports);

/* Describes them for Triton's model configuration, whose dims leave out a batch axis. */
json_t *signature_config(const served_ports *ports, bool are_inputs, bool is_batched);

#endif
