/* `sard verify --against`. */
#ifndef CLI_VERIFY_AGAINST_H
#define CLI_VERIFY_AGAINST_H

#include "model/session.h"

/* Whether `path` is a folder, a .npz or a .npy file, and not a model. */
bool against_is_saved(const char *path);

/* Runs the session, and compares its outputs with those of the model at `path`, or with those saved
 * in that folder or file. The report is like sard_verify's, with "against" and "not_compared",
 * the names of the outputs that the other side lacks. The caller releases it after a failure too.
 */
sard_status verify_against(session *loaded, const char *path, double tolerance, json_t **report,
                           sard_error *error);

#endif
