/* `sard inspect --html` draws a model on a page that needs no other file. */
#ifndef CLI_INSPECT_PAGE_PAGE_H
#define CLI_INSPECT_PAGE_PAGE_H

#include "arguments.h"

/* Writes the page. A model that Sard cannot load because of its nodes still gets one, with a
 * warning. With --plan or --profile, that is a failure after the page is written. */
sard_status page_write(const arguments *given, sard_error *error);

#endif
