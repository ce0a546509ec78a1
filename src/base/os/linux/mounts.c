/* What the system's table of mounts says about a file. */
#include "base/os/common/disk.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

/* The file systems whose files only this machine's kernel writes. */
static const char *const local_types[] = {"btrfs",   "erofs",    "ext2",  "ext3", "ext4", "f2fs",
                                          "iso9660", "squashfs", "tmpfs", "udf",  "xfs"};

/* A line is "ID PARENT MAJOR:MINOR ... - TYPE SOURCE OPTIONS". Those last options are the file
 * system's, and begin with "ro" or "rw". Spaces within a field are escaped. */
static bool says_read_only(const char *line, const char *device) {
    char given[32], type[16], access[4];
    const char *rest = strstr(line, " - ");
    if (!rest || sscanf(line, "%*s %*s %31s", given) != 1 || strcmp(given, device) != 0 ||
        sscanf(rest, " - %15s %*s %3[^,\n]", type, access) != 2 || strcmp(access, "ro") != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(local_types); i++)
        if (strcmp(type, local_types[i]) == 0)
            return true;
    return false;
}

/* The file must be on a local file system that is itself read-only. A read-only mount is not
 * enough: another mount, a lower layer or a server may still write to the same files. */
bool disk_is_read_only(file_handle opened) {
    int descriptor = (int)opened;
    struct statvfs mount;
    struct stat facts;
    if (fstatvfs(descriptor, &mount) != 0 || !(mount.f_flag & ST_RDONLY) ||
        fstat(descriptor, &facts) != 0)
        return false;
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return false;
    char device[32], *line = NULL;
    snprintf(device, sizeof device, "%u:%u", major(facts.st_dev), minor(facts.st_dev));
    bool is_read_only = false;
    for (size_t capacity = 0; !is_read_only && getline(&line, &capacity, mounts) > 0;)
        is_read_only = says_read_only(line, device);
    free(line);
    fclose(mounts);
    return is_read_only;
}
