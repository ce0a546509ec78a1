/* Text that a decoder generates itself. To the model it is far more like real text than random
 * tokens are, and it needs no tokenizer. */
#ifndef SESSION_INPUTS_GENERATED_TEXT_H
#define SESSION_INPUTS_GENERATED_TEXT_H

#include "plan/program.h"

typedef struct language_model {
    int tokens, logits; /* an input and an output, or -1 for both if it is no language model */
    int64_t vocabulary;
    bool generates; /* it has a cache, and needs nothing but tokens */
} language_model;

sard_status language_model_find(const module *unit, language_model *result, sard_error *error);

/* `inputs` has an entry for each of the model's. If the model generates and has no tokens there,
 * they are set to a few short texts, which depend only on the seed. Otherwise, or if the model
 * refuses to run, `inputs` stays as it is. `notes` is as for inputs_complete_missing. */
sard_status inputs_generate_text(const program *prepared, thread_pool *pool, uint64_t seed,
                                 tensor **inputs, const char **notes, sard_error *error);

#endif
