/* cmocka, to be included after the library's headers: both have a macro named `fail`. */
#ifndef TESTS_TESTING_H
#define TESTS_TESTING_H

#include "base/error.h"
#include "base/os/path.h"

#include <setjmp.h>

#undef fail
#include <cmocka.h>

/* For a call that writes to a local `error`. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != SARD_OK)                                                                     \
            fail_msg("%s", error.message);                                                         \
    } while (0)

/* Creates a new folder, whose name is not ASCII. Removing it fails unless it is empty. */
bool test_folder_create(char folder[PATH_BYTES]);
bool test_folder_remove(const char *folder);

/* NULL removes the variable. */
void test_set_variable(const char *name, const char *setting);

/* Runs child_main(argument) in a new process, and returns its exit status, or -1. On Windows that
 * process is this program again, so a main with one argument must pass it to child_main. */
int test_run_child(int (*child_main)(const char *), const char *argument);

#endif
