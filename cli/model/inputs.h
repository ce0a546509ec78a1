/* Filling a session's inputs. */
#ifndef CLI_MODEL_INPUTS_H
#define CLI_MODEL_INPUTS_H

#include "model/session.h"

/* Reads the file of each --input [NAME=]FILE. */
sard_status inputs_read(session *loaded, sard_error *error);

/* Fails, naming the input, if a required one is unset. */
sard_status inputs_check_complete(const session *loaded, sard_error *error);

/* Replaces all the inputs with a sample: a .npz file, a folder of .npy or .pb files, or one file
 * for a model that needs one input. What follows from them is added, as by inputs_derive. An
 * error's message does not include the path. */
sard_status inputs_read_sample(session *loaded, const char *path, sard_error *error);

/* Sets the unset inputs that follow from the others: empty caches, masks, positions and so on. */
sard_status inputs_derive(session *loaded, sard_error *error);

/* Fails if an input is missing. A sample is completed first, and what was added is printed. */
sard_status inputs_require(session *loaded, sard_error *error);

/* Gives every required input that is unset a value that suits the nodes that read it, the same on
 * each call. It obeys --shape and --axis, and calls inputs_print_made if it had a choice. */
sard_status inputs_randomise(session *loaded, sard_error *error);

/* Prints a table of the inputs that were made, if any, on standard error. */
void inputs_print_made(const session *loaded);

/* Fails if `output` is the file of an --input. */
sard_status inputs_protect(const session *loaded, const char *output, sard_error *error);

#endif
