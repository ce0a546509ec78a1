#include "base/os/process.h"

#include "base/error.h"

#include <limits.h>
#include <signal.h>
#include <sys/resource.h>

#ifdef __APPLE__
#define MOST_FILES OPEN_MAX /* it refuses more, although its hard limit is infinite */
#define RESIDENT_UNIT 1
#else
#define MOST_FILES RLIM_INFINITY
#define RESIDENT_UNIT 1024
#endif

void process_start(int *count, char ***arguments) {
    (void)count, (void)arguments;
}

void process_survive_broken_pipes(void) {
    signal(SIGPIPE, SIG_IGN);
}

void process_survive_file_size_limit(void) {
    signal(SIGXFSZ, SIG_IGN);
}

static void (*volatile before_ending)(void);

static void end_by_signal(int number) {
    before_ending();
    raise(number);
}

void process_on_fatal_signal(void (*clean_up)(void)) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    before_ending = clean_up;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL)
            continue;
        action.sa_handler = end_by_signal;
        action.sa_flags = (int)SA_RESETHAND;
        sigaction(numbers[i], &action, NULL);
    }
}

uint64_t process_raise_file_limit(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return MOST_FILES;
    rlim_t most = files.rlim_max < MOST_FILES ? files.rlim_max : MOST_FILES;
    if (files.rlim_cur < most) {
        files.rlim_cur = most;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return files.rlim_cur;
}

uint64_t process_peak_memory(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_maxrss * RESIDENT_UNIT;
}
