#include "base/os/windows/win32.h"

#include <io.h>

path_facts path_examine_stream(FILE *opened) {
    file_stamp stamp = {0};
    return facts_of(disk_examine(_get_osfhandle(_fileno(opened)), &stamp), &stamp);
}

bool path_create_temporary(char path[PATH_BYTES]) {
    wchar_t folder[MAX_PATH + 1], wide[MAX_PATH];
    path[0] = 0;
    if (!GetTempPathW(COUNT_OF(folder), folder) || !GetTempFileNameW(folder, L"srd", 0, wide))
        return win32_fail();
    return path_narrow(wide, path, PATH_BYTES);
}
