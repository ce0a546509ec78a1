/* What the fuzzers of the command's readers share. */
#ifndef FUZZ_FORMATS_H
#define FUZZ_FORMATS_H

#include "fuzzer.h"
#include "sard.h"

/* A finding unless the bytes are one strict JSON document. */
void expect_json(const char *data, size_t size);

/* A finding unless Sard reads the document as jansson does, and its numbers as the C library does.
 */
void judge_json(const char *data, size_t size);

/* Writes a value that was read as JSON, and a tensor as .npy too. Both must read back. Releases it.
 */
void write_back(sard_tensor *value);

#endif
