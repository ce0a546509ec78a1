/* An engine's prepared part: the optimised graphs, the constants that runs read, and the weights as
 * the steps packed them. Only the build that wrote it reads it, so its layout is free to change.
 *
 * Steps are not stored. Opening an engine resolves the graph and offers its nodes to the step kinds
 * as any load does, and only the packing is skipped. So no step trusts a parameter from the file.
 */
#ifndef ENGINE_PREPARED_H
#define ENGINE_PREPARED_H

#include "engine/container.h"
#include "ops/plugin/plugin.h"
#include "plan/program.h"

/* A hash of the library's sources, which the build generates. */
extern const char build_fingerprint[];

/* The fields of struct sard_model that an engine holds. */
typedef struct prepared_model {
    program *prepared, *open;
    tensor *defaults;
} prepared_model;

/* The programs must have been made with `records_packing`. */
sard_status prepared_save(container_writer *writer, const prepared_model *model, sard_error *error);

/* The result points into the container, and the caller owns it, also after a failure. Sets
 * `*is_damaged` if a checksum is the cause of a failure. */
sard_status prepared_restore(container *engine, const program_options *options,
                             const plugin_setting *plugins, allocator *account,
                             prepared_model *result, bool *is_damaged, sard_error *error);

/* A hash of which kind of step took which nodes. Restoring compares it with the saved one. */
uint64_t program_digest(const program *prepared);

/* Stands for an input that is left out, in the graphs' section. */
#define ABSENT (-1)

#endif
