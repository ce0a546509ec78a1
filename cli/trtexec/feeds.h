/* The inputs that trtexec runs a model on. */
#ifndef CLI_TRTEXEC_FEEDS_H
#define CLI_TRTEXEC_FEEDS_H

#include "model/session.h"

/* Fills the inputs from --loadInputs, and makes up the others. */
sard_status trtexec_fill_inputs(session *loaded, sard_error *error);

#endif
