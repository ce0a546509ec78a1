// swapcontext makes two system calls, so it only starts a fibre, and _longjmp switches. The
// fortified _longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "fibres.h"
#include "system.h"

#include <csetjmp>
#include <sys/mman.h>
#include <ucontext.h>

char *map_without_access(size_t size) {
    return static_cast<char *>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void allow_access(char *pages, size_t size) {
    mprotect(pages, size, PROT_READ | PROT_WRITE);
}

void unmap(char *pages, size_t size) {
    munmap(pages, size);
}

namespace {

struct context {
    jmp_buf place;
    bool is_started;
    alignas(64) char stack[FIBRE_STACK_BYTES];
};

context contexts[MOST_THREADS];
jmp_buf scheduler;

void start(context &self, void (*main)()) {
    static ucontext_t first;
    self.is_started = true;
    getcontext(&first);
    first.uc_stack = {self.stack, 0, sizeof self.stack};
    makecontext(&first, main, 0);
    setcontext(&first);
}

} // namespace

void resume_fibre(unsigned number, void (*main)()) {
    if (_setjmp(scheduler))
        return;
    if (contexts[number].is_started)
        _longjmp(contexts[number].place, 1);
    start(contexts[number], main);
}

void pause_fibre(unsigned number) {
    if (!_setjmp(contexts[number].place))
        _longjmp(scheduler, 1);
}

void abandon_fibres() {
    for (context &abandoned : contexts)
        abandoned.is_started = false;
}
