// What the stand-in needs of the system. posix.cpp or windows.cpp has it.
#ifndef STAND_IN_SYSTEM_H
#define STAND_IN_SYSTEM_H

#include <cstddef>

char *map_without_access(size_t size);
void allow_access(char *pages, size_t size);
void unmap(char *pages, size_t size);

// Runs that fibre until it pauses. One that is new, or has been abandoned, starts in `main`.
void resume_fibre(unsigned number, void (*main)());
void pause_fibre(unsigned number);
void abandon_fibres();

const size_t FIBRE_STACK_BYTES = 64 * 1024;

#endif
