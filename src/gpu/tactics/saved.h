/* Verdicts as an engine and the user's cache hold them: an array of tactic_verdict. The bytes are
 * untrusted. Whoever uses a choice must still ask tactic_table_offers. */
#ifndef GPU_TACTICS_SAVED_H
#define GPU_TACTICS_SAVED_H

#include "gpu/tactics/choices.h"

_Static_assert(sizeof(tactic_verdict) == 16, "docs/engine-format.md describes the layout");

/* Puts each well-formed verdict in the table under its key, unless a timed one is there. After
 * false, return fail_memory(). */
bool verdicts_parse(const void *bytes, size_t size, table *by_key);

/* Returns the table's verdicts, to be freed with memory_free, or NULL without memory. */
tactic_verdict *verdicts_gather(const tactic_table *choices);

#endif
