/* ONNX files with any bytes changed, which mostly try the reader. */
#include "exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    exercise(data, size, false);
    return 0;
}
