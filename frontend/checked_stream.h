/* An output stream that remembers why it failed. A plain FILE remembers only that a write failed,
 * and errno has usually changed by the time that the stream is checked. */
#ifndef FRONTEND_CHECKED_STREAM_H
#define FRONTEND_CHECKED_STREAM_H

#include <stdio.h>

typedef struct checked_stream {
    int descriptor;
    int cause; /* the errno of the first write that failed, or 0 */
} checked_stream;

/* Returns a stream that writes to `descriptor`, or NULL with errno set. It writes nothing after
 * its first failure. Closing it leaves the descriptor open. `state` must outlive the stream. */
FILE *checked_stream_open(checked_stream *state, int descriptor);

#endif
