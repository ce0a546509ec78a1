#include "base/os/process.h"

#include "base/os/windows/win32.h"

#include <fcntl.h>
#include <io.h>
#include <psapi.h>
#include <stdlib.h>
#include <wchar.h>

/* The C library's own parser, which gives a wide `main` its arguments. */
int __wgetmainargs(int *count, wchar_t ***arguments, wchar_t ***environment, int expands_wildcards,
                   int *startup);

/* They last as long as the process. Half of a surrogate pair becomes U+FFFD. */
static char **narrow_all(int count, wchar_t **wide) {
    char **narrow = calloc((size_t)count + 1, sizeof *narrow);
    for (int i = 0; narrow && i < count; i++) {
        int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
        if (!(narrow[i] = malloc((size_t)size)))
            return NULL;
        WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, narrow[i], size, NULL, NULL);
    }
    return narrow;
}

static UINT earlier_code_page;

/* The console belongs to the shell, which would keep the setting. */
static void restore_console(void) {
    fflush(NULL);
    SetConsoleOutputCP(earlier_code_page);
}

static BOOL WINAPI on_control_key(DWORD event) {
    (void)event;
    SetConsoleOutputCP(earlier_code_page);
    return FALSE; /* the next handler ends the process */
}

static void prepare_console(void) {
    HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    if (GetConsoleMode(errors, &mode))
        SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    earlier_code_page = GetConsoleOutputCP();
    if (earlier_code_page != 0 && SetConsoleOutputCP(CP_UTF8)) {
        atexit(restore_console);
        SetConsoleCtrlHandler(on_control_key, TRUE);
    }
}

void process_start(int *count, char ***arguments) {
    for (int descriptor = 0; descriptor <= 2; descriptor++)
        if (GetStdHandle(STD_INPUT_HANDLE - (DWORD)descriptor))
            _setmode(descriptor, _O_BINARY);
    prepare_console();
    wchar_t **wide, **environment;
    /* The question mark in the prefix of a long path would be taken for a wildcard. */
    bool expands = !wcsstr(GetCommandLineW(), L"\\\\?\\");
    if (__wgetmainargs(count, &wide, &environment, expands, &(int){0}) != 0 ||
        !(*arguments = narrow_all(*count, wide))) {
        fputs("sard: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
}

/* Windows has no signals for these. */
void process_survive_broken_pipes(void) {
}

void process_survive_file_size_limit(void) {
}

void process_on_fatal_signal(void (*clean_up)(void)) {
    (void)clean_up;
}

/* That is the limit on handles. Sard's files and sockets are not the C library's, which has fewer.
 */
uint64_t process_raise_file_limit(void) {
    return 1 << 24;
}

uint64_t process_peak_memory(void) {
    PROCESS_MEMORY_COUNTERS memory = {0};
    GetProcessMemoryInfo(GetCurrentProcess(), &memory, sizeof memory);
    return memory.PeakWorkingSetSize;
}
