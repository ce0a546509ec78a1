/* Signals and limits of the whole process. They are the command's to set, never the library's. */
#ifndef BASE_OS_PROCESS_H
#define BASE_OS_PROCESS_H

#include <signal.h>
#include <stdint.h>

/* The signals that a server handles. All but SIGNAL_TO_RELOAD ask it to stop. */
#ifdef _WIN32
#define SIGNAL_TO_RELOAD (-1)
#define SERVER_SIGNALS SIGINT, SIGBREAK
#else
#define SIGNAL_TO_RELOAD SIGHUP
#define SERVER_SIGNALS SIGHUP, SIGTERM, SIGINT
#endif

/* Call this first. Afterwards the arguments are UTF-8, and the standard streams carry bytes as they
 * are. On Windows, whose shells do not, it also expands wildcards. */
void process_start(int *count, char ***arguments);

/* These turn a write to a closed pipe or socket, or past the limit on a file's size, into an
 * ordinary error. */
void process_survive_broken_pipes(void);
void process_survive_file_size_limit(void);

/* Makes the signals that end the program call `clean_up` first, from their handler. A signal that
 * is ignored, as under nohup, or that the program handles itself, is left alone. Windows has
 * no such handler: there the system or the next writer removes an unfinished file. */
void process_on_fatal_signal(void (*clean_up)(void));

/* Raises the limit on open files as far as the system allows, and returns it. */
uint64_t process_raise_file_limit(void);

/* The most memory that has been resident at once, in bytes. */
uint64_t process_peak_memory(void);

#endif
