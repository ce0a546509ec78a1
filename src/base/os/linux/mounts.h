/* What the system's table of mounts says about a file. */
#ifndef BASE_OS_LINUX_MOUNTS_H
#define BASE_OS_LINUX_MOUNTS_H

#include <stdbool.h>

/* Whether the open file is on a local file system that is itself read-only. A read-only mount is
 * not enough: another mount, a lower layer or a server may still write to the same files. */
bool is_on_read_only_file_system(int descriptor);

#endif
