#include "base/os/process.h"

#include "base/error.h"

#include <signal.h>
#include <sys/resource.h>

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
    struct rlimit files = {.rlim_max = RLIM_INFINITY};
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return files.rlim_max;
}

uint64_t process_peak_memory(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_maxrss * 1024;
}
