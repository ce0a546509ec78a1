/* Filling a session's inputs. */
#ifndef CLI_MODEL_INPUTS_H
#define CLI_MODEL_INPUTS_H

#include "model/session.h"

/* Reads the file of each --input [NAME=]FILE. */
sard_status inputs_read(session *loaded, sard_error *error);

/* Fails, naming the input, if a required one is unset. */
sard_status inputs_check_complete(const session *loaded, sard_error *error);

/* Gives every required input that is unset random values, the same on each call. It warns about
 * each shape that it has to choose. */
sard_status inputs_randomise(session *loaded, sard_error *error);

/* Fails if `output` is the file of an --input. */
sard_status inputs_protect(const session *loaded, const char *output, sard_error *error);

#endif
