/* An outline is a copy of an ONNX file in memory, without its large weights. The file is copied and
 * not mapped because the reader parses in place: with a mapping, whoever writes to the file could
 * change the bytes during parsing, or kill the process. */
#ifndef ONNX_OUTLINE_H
#define ONNX_OUTLINE_H

#include "base/os/file.h"

/* A tensor's raw data of this size or more may be missing from an outline. */
#define OUTLINE_LEAST_GAP ((size_t)16 << 10)

/* Reads each byte that the ONNX reader can look at to its own offset in `out`, which is as large as
 * the file. The pages in between are never touched, so they take no memory. */
sard_status outline_read(const file *source, unsigned char *out, sard_error *error);

#endif
