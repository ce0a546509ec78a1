/* C cannot catch, and Sard does not link a C++ runtime. So one frame has a personality routine of
 * its own, which the unwinder asks about each exception that gets there. */
#include "base/os/exception.h"

#include "base/os/common/itanium_exception.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stddef.h>

/* 0x1b means a 32-bit relative address, and 0x9b that of a pointer, which is all that Mach-O has.
 */
#ifdef __APPLE__
#define PERSONALITY ".cfi_personality 0x9b, _catch_all"
#else
#define PERSONALITY ".cfi_personality 0x1b, catch_all"
#endif

typedef struct catcher {
    jmp_buf resume;
    struct _Unwind_Exception *volatile thrown;
} catcher;

static _Thread_local catcher *innermost;

/* The runtime that threw also counts the exceptions in flight, but a library may hide its copy. */
static void dispose(struct _Unwind_Exception *thrown) {
    Dl_info place;
    void *runtime = dladdr((void *)thrown->exception_cleanup, &place)
                        ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    void *begin = runtime ? dlsym(runtime, "__cxa_begin_catch") : NULL;
    void *end = runtime ? dlsym(runtime, "__cxa_end_catch") : NULL;
    if (begin && end) {
        ((void *(*)(void *))begin)(thrown);
        ((void (*)(void))end)();
    } else if (thrown->exception_cleanup) {
        thrown->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, thrown);
    }
    if (runtime)
        dlclose(runtime);
}

/* The unwinder calls this while it searches, and again once it has unwound the inner frames. A
 * forced unwinding, as when the thread is cancelled, passes through. */
__attribute__((used)) static _Unwind_Reason_Code catch_all(int version, _Unwind_Action actions,
                                                           _Unwind_Exception_Class kind,
                                                           struct _Unwind_Exception *thrown,
                                                           struct _Unwind_Context *frame) {
    (void)version, (void)kind, (void)frame;
    if (actions & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    if (!(actions & _UA_HANDLER_FRAME))
        return _URC_CONTINUE_UNWIND;
    innermost->thrown = thrown;
    longjmp(innermost->resume, 1);
}

__attribute__((noinline)) static void call_in_catching_frame(void (*function)(void *),
                                                             void *argument) {
    function(argument);
    /* Coming last, this also rules out a tail call. */
    __asm__ volatile(PERSONALITY ::: "memory");
}

bool call_catching(void (*function)(void *), void *argument, sard_error *reason) {
    catcher own = {0}, *outer = innermost;
    innermost = &own;
    if (setjmp(own.resume) == 0)
        call_in_catching_frame(function, argument);
    innermost = outer;
    if (!own.thrown)
        return true;
    itanium_describe(own.thrown, reason);
    dispose(own.thrown);
    return false;
}
