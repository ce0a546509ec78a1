/* What the fuzzers of the server share. */
#ifndef FUZZ_SERVING_H
#define FUZZ_SERVING_H

#include "fuzzer.h"
#include "server/core/exchange.h"

typedef struct fuzzed_model {
    sard_context *context;
    signature ports;
    bool is_batched;
} fuzzed_model;

/* Options that keep every run small and short. */
const sard_options *fuzzed_options(void);

/* One of the models N.onnx in the folder SARD_FUZZ_MODELS. Any number chooses one. */
const fuzzed_model *fuzzed_model_at(size_t number);

exchange *fuzzed_request(const signature *ports, const inference_protocol *protocol,
                         const uint8_t *body, size_t size);

/* Reads and runs a request, and writes its answer. Unless `twin` is NULL, the two may form a batch.
 * Returns false for a refusal, which must blame the client and say why. */
bool fuzzed_inference(const fuzzed_model *model, exchange *job, exchange *twin);

#endif
