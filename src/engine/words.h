/* Reads the words that prepared_save.c wrote. Nothing in them is trusted. The first failure sticks,
 * and later calls give the least value that was asked for, so a caller may check only where it
 * needs a pointer. Texts and contents stay where they lie. */
#ifndef ENGINE_WORDS_H
#define ENGINE_WORDS_H

#include "graph/graph.h"
#include "onnx/wire.h"

typedef struct word_reader {
    span rest, weights;
    arena *memory;
    sard_status status;
    sard_error *error;
} word_reader;

/* Fails the reader unless `holds`. Returns whether the reader is still good. */
bool words_require(word_reader *in, bool holds);

/* Fails the reader if an allocation gave NULL. Returns whether the reader is still good. */
bool words_allocated(word_reader *in, const void *block);

int64_t take_word(word_reader *in);
int64_t take_between(word_reader *in, int64_t least, int64_t most);

/* Reads a count of items, each of which must take at least one of the remaining words. */
int take_count(word_reader *in);

/* Reads a count, and allocates zeroed room for that many items. After a failure the count is 0. */
void *take_array(word_reader *in, size_t item_size, int *count);

sard_string take_bytes(word_reader *in);
const char *take_text(word_reader *in);
string_list take_strings(word_reader *in);

/* Reads an offset, and returns the `size` bytes that lie there in the weights' section. */
void *take_block(word_reader *in, size_t size);

/* Reads a kind, type and sizes, which may be unknown. */
tensor take_shape(word_reader *in);

/* Reads a dense tensor. It may lack contents only if it is not small and `may_lack` is set. */
tensor take_tensor(word_reader *in, bool may_lack);

#endif
