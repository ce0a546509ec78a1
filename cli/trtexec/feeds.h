/* The inputs that trtexec runs a model on. */
#ifndef CLI_TRTEXEC_FEEDS_H
#define CLI_TRTEXEC_FEEDS_H

#include "trtexec/setup.h"

/* Fills the inputs from --loadInputs, and the others with random values. A size that neither the
 * model nor a flag sets is 1. */
sard_status trtexec_fill_inputs(translation *translated, session *loaded, sard_error *error);

#endif
