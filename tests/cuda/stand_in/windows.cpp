#include "fibres.h"
#include "system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

char *map_without_access(size_t size) {
    return static_cast<char *>(VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS));
}

void allow_access(char *pages, size_t size) {
    VirtualAlloc(pages, size, MEM_COMMIT, PAGE_READWRITE);
}

void unmap(char *pages, size_t) {
    VirtualFree(pages, 0, MEM_RELEASE);
}

static void *contexts[MOST_THREADS], *scheduler;

static void CALLBACK start(void *main) {
    reinterpret_cast<void (*)()>(main)();
}

void resume_fibre(unsigned number, void (*main)()) {
    static thread_local void *own = ConvertThreadToFiber(nullptr);
    scheduler = own;
    if (!contexts[number])
        contexts[number] = CreateFiberEx(FIBRE_STACK_BYTES, 2 * FIBRE_STACK_BYTES, 0, start,
                                         reinterpret_cast<void *>(main));
    SwitchToFiber(contexts[number]);
}

void pause_fibre(unsigned) {
    SwitchToFiber(scheduler);
}

void abandon_fibres() {
    for (void *&abandoned : contexts) {
        if (abandoned)
            DeleteFiber(abandoned);
        abandoned = nullptr;
    }
}
