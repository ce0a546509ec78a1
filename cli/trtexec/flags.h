/* TensorRT's flags, and their translation into those of Sard's other commands. */
#ifndef CLI_TRTEXEC_FLAGS_H
#define CLI_TRTEXEC_FLAGS_H

#include "arguments.h"

/* A flag without a help text is accepted, but has no effect. */
extern const flag trtexec_flags[];

sard_status trtexec_check_usage(const arguments *given, sard_error *error);

/* Warns of each flag that was given and has no effect. */
void trtexec_warn(const arguments *given);

/* The value for the library's option "precision", or NULL to keep the model's types. */
const char *trtexec_precision(const arguments *given);
bool trtexec_converts_to_int8(const arguments *given);

/* One item of a list such as "image:1x3x224x224,'ids:0':1x128". Neither part is terminated. */
typedef struct named_item {
    const char *name, *text;
    int name_length, text_length;
} named_item;

/* Reads the item at *cursor and moves past it. At the end, or at a malformed item, returns false
 * and leaves the cursor. */
bool named_item_next(const char **cursor, named_item *item);

/* Reads the next number of a list such as "90,95,99". At the end, or at a malformed number, returns
 * false and leaves the cursor. */
bool percentile_next(const char **cursor, double *percent);

#endif
