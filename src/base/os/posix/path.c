#include "base/os/path.h"

#include "base/os/common/disk.h"
#include "base/os/machine.h"

#include <stdlib.h>
#include <unistd.h>

path_facts path_examine_stream(FILE *opened) {
    file_stamp stamp = {0};
    return facts_of(disk_examine(fileno(opened), &stamp), &stamp);
}

bool path_create_temporary(char path[PATH_BYTES]) {
    const char *folder = environment_text("TMPDIR");
    snprintf(path, PATH_BYTES, "%s/sard-XXXXXX", folder ? folder : "/tmp");
    int descriptor = mkstemp(path);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}
