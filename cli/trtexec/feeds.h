/* The inputs that trtexec runs a model on. */
#ifndef CLI_TRTEXEC_FEEDS_H
#define CLI_TRTEXEC_FEEDS_H

#include "trtexec/setup.h"

/* Sizes that nothing sets are 1. Inputs that have no file are random. */
sard_status trtexec_fill_inputs(translation *words, session *loaded, sard_error *error);

#endif
