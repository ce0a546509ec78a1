/* Signals and limits of the whole process. They are the command's to set, never the library's. */
#ifndef BASE_OS_PROCESS_H
#define BASE_OS_PROCESS_H

#include <stdint.h>

/* Call this first. Afterwards the arguments are UTF-8, and the standard streams carry bytes as they
 * are. On Windows, whose shells do not, it also expands wildcards. */
void process_start(int *count, char ***arguments);

/* These turn a write to a closed pipe or socket, or past the limit on a file's size, into an
 * ordinary error. */
void process_survive_broken_pipes(void);
void process_survive_file_size_limit(void);

/* Makes the signals that end the program call `clean_up` first, from their handler. A signal that
 * is ignored, as under nohup, or that the program handles itself, is left alone. Windows needs
 * no handler: it removes unfinished files by itself. */
void process_on_fatal_signal(void (*clean_up)(void));

/* Raises the limit on open files as far as the system allows, and returns it. */
uint64_t process_raise_file_limit(void);

/* The most memory that has been resident at once, in bytes. */
uint64_t process_peak_memory(void);

#endif
