/* Chooses a GPU model's tactics for the shapes that it is likely to run. */
#ifndef SESSION_LOAD_TACTICS_H
#define SESSION_LOAD_TACTICS_H

#include "session/load/source.h"
#include "session/model.h"

/* The model must have its programs. Does nothing where the provider has no tactics. */
sard_status model_choose_tactics(sard_model *model, const opened_source *opened, sard_error *error);
void model_release_tactics(sard_model *model);

/* Adds the choices to an engine, if there are any. */
sard_status model_write_tactics(const sard_model *model, container_writer *writer,
                                sard_error *error);

#endif
