/* A stream's inputs and outputs on a GPU, so that the copies can be timed apart from the run.
 * Values that a GPU cannot hold, such as strings and sequences, stay on the host. */
#ifndef CLI_TRTEXEC_TRANSFERS_H
#define CLI_TRTEXEC_TRANSFERS_H

#include "model/session.h"

/* Makes `on_device` a session that runs the context of `on_host` on copies of its inputs, and
 * leaves the outputs on the device. The caller closes it, after a failure too. */
sard_status transfers_open(const session *on_host, const sard_model *model, session *on_device,
                           sard_error *error);
void transfers_close(session *on_device);

sard_status transfers_upload(const session *on_host, const session *on_device, sard_error *error);

/* Moves the outputs of the latest run to `on_host`. */
sard_status transfers_download(session *on_host, session *on_device, sard_error *error);

#endif
