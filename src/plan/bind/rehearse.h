/* Shows a device's steps the shapes that runs are likely to have, while a model loads. */
#ifndef PLAN_BIND_REHEARSE_H
#define PLAN_BIND_REHEARSE_H

#include "plan/program.h"

/* Binds each stage to the nominal sizes of its inputs, and throws the plan away. Nothing runs. A
 * stage whose shapes depend on the contents of an input is left out. Sizes that nobody chose need
 * not suit the model: `*fits` says whether every stage took them. Only a lack of memory fails. */
sard_status program_rehearse(const program *prepared, bool *fits, sard_error *error);

#endif
