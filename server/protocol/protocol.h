/* Reads and writes the bodies of the Open Inference Protocol, including Triton's binary tensors,
 * and those of GPUX's /predict route. */
#ifndef SERVER_PROTOCOL_PROTOCOL_H
#define SERVER_PROTOCOL_PROTOCOL_H

#include "server/exchange.h"

/* Returns the protocol's name for a type, such as "FP32", or NULL if it has none. */
const char *protocol_type_name(sard_type type);

/* Parses the body into the job's inputs and wanted outputs, and then frees the body's memory. */
sard_status protocol_read(exchange *job);

/* Writes the job's outputs into its answer. */
sard_status protocol_write(exchange *job, const char *model_name, const char *version);

/* Describes the model's inputs or outputs for the protocol's model metadata. */
json_t *protocol_ports(const sard_model *model, bool are_inputs);

/* Describes the model's inputs or outputs for Triton's model configuration, which leaves out the
 * batch axis when batching is on. */
json_t *protocol_config_ports(const sard_model *model, bool are_inputs, bool is_batched);

#endif
