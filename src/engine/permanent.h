/* An engine's permanent part: the ONNX file and its external data files, byte for byte, and the
 * options that it was built with. */
#ifndef ENGINE_PERMANENT_H
#define ENGINE_PERMANENT_H

#include "engine/container.h"
#include "onnx/import.h"

/* Verifies the model's sections, and gives them as onnx_import takes them. They can be read as long
 * as the container is open. */
sard_status permanent_read(container *engine, const attached_model **result, sard_error *error);

/* Copies the model and the files that it refers to. Refuses a model that cannot be imported, or
 * whose file is at `path`, where the engine will go. */
sard_status permanent_write(container_writer *writer, const sard_source *model,
                            import_options importing, const char *path, sard_error *error);

/* Reads the next name and text of a section that holds pairs of terminated strings. */
bool pair_next(span *rest, text_pair *pair);

#endif
