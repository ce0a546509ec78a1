#ifdef _WIN32
#include "base/os/windows/win32.h"
#endif

#include "testing.h"

#include <stdlib.h>
#include <string.h>

bool test_folder_create(char folder[PATH_BYTES]) {
    char unique[PATH_BYTES];
    if (!path_create_temporary(unique))
        return false;
    bool is_made = snprintf(folder, PATH_BYTES, "%s \u6a21\u578b", unique) < PATH_BYTES &&
                   path_create_folder(folder);
    path_remove(unique);
    return is_made;
}

#ifdef _WIN32
#include <process.h>
#include <wchar.h>

bool test_folder_remove(const char *folder) {
    wide_text wide;
    return path_widen(folder, &wide) && RemoveDirectoryW(wide.text);
}

void test_set_variable(const char *name, const char *setting) {
    wide_text wide_name, wide;
    assert_true(text_widen(name, &wide_name) && text_widen(setting ? setting : "", &wide));
    _wputenv_s(wide_name.text, wide.text);
}

int test_run_child(int (*child_main)(const char *), const char *argument) {
    (void)child_main;
    wide_text program, quoted;
    char text[PATH_BYTES];
    snprintf(text, sizeof text, "\"%s\"", argument);
    if (!GetModuleFileNameW(NULL, program.text, PATH_BYTES) || !text_widen(text, &quoted))
        return -1;
    return (int)_wspawnl(_P_WAIT, program.text, L"child", quoted.text, NULL);
}
#else
#include <sys/wait.h>
#include <unistd.h>

bool test_folder_remove(const char *folder) {
    return rmdir(folder) == 0;
}

void test_set_variable(const char *name, const char *setting) {
    assert_int_equal(setting ? setenv(name, setting, 1) : unsetenv(name), 0);
}

int test_run_child(int (*child_main)(const char *), const char *argument) {
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(child_main(argument));
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status)
               ? WEXITSTATUS(status)
               : -1;
}
#endif
