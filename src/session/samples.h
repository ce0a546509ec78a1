/* The calibration samples that options hold. */
#ifndef SESSION_SAMPLES_H
#define SESSION_SAMPLES_H

#include "quantize/calibration.h"

/* Copies the inputs. The sample lies in the arena, but must be released too. */
sard_status sample_create(arena *memory, const tensor *const *inputs, size_t input_count,
                          sample **result, sard_error *error);
void sample_release(const sample *held);

#endif
