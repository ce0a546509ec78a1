/* ONNX files that stay well formed, and so reach the shape rules, the optimiser and the kernels. */
#include "exercise.h"
#include "mutator/mutator.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_model(data, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    exercise(data, size, false);
    return 0;
}
