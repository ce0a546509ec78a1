/* A contact sheet: one HTML file that needs no other. It is written as the pictures go by, so a
 * large folder costs no memory. The caller checks the stream for write errors. */
#ifndef CLI_CLASSIFY_SHEET_H
#define CLI_CLASSIFY_SHEET_H

#include "classify/results.h"

#include <stdio.h>

/* A copy of an RGB picture that fits a card. */
sard_status sheet_thumbnail(const image *picture, image *result, sard_error *error);

void sheet_begin(FILE *stream, const char *title);

/* The thumbnail is empty for a picture that could not be read. */
sard_status sheet_add(FILE *stream, const picture_result *result, const image *thumbnail,
                      sard_error *error);

void sheet_end(FILE *stream, const tally *totals);

#endif
