#include "base/os/thread.h"

#include "base/os/windows/win32.h"

#include <errno.h>
#include <process.h>
#include <stdlib.h>

typedef struct thread_call {
    void *(*function)(void *);
    void *argument;
} thread_call;

static unsigned __stdcall thread_main(void *given) {
    thread_call call = *(thread_call *)given;
    free(given);
    call.function(call.argument);
    return 0;
}

int thread_create(thread_handle *result, void *(*function)(void *), void *argument) {
    thread_call *call = malloc(sizeof *call);
    if (!call)
        return ENOMEM;
    *call = (thread_call){.function = function, .argument = argument};
    uintptr_t started = _beginthreadex(NULL, THREAD_STACK_BYTES, thread_main, call,
                                       STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!started) {
        free(call);
        return EAGAIN;
    }
    *result = started;
    return 0;
}

bool thread_start(void *(*function)(void *), void *argument) {
    /* The thread may outlive every model, so its code must stay loaded after FreeLibrary. */
    HMODULE self;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (void *)thread_main, &self);
    thread_handle started;
    if (thread_create(&started, function, argument) != 0)
        return false;
    CloseHandle((HANDLE)started);
    return true;
}

void thread_join(thread_handle started) {
    WaitForSingleObject((HANDLE)started, INFINITE);
    CloseHandle((HANDLE)started);
}

void thread_sleep(int milliseconds) {
    Sleep((DWORD)milliseconds);
}

void thread_yield(void) {
    SwitchToThread();
}

void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}
