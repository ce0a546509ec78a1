/* C cannot catch, and Sard does not link a C++ runtime. So one frame has a personality routine of
 * its own, which the unwinder asks about each exception that gets there. The layouts are those of
 * the Itanium C++ ABI, which GCC and Clang follow on Linux. */
#include "base/os/exception.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <string.h>
#include <unwind.h>

typedef struct catcher {
    jmp_buf resume;
    struct _Unwind_Exception *volatile thrown;
} catcher;

static _Thread_local catcher *innermost;

/* A std::type_info. Only that of a class with a single base has `base`. */
typedef struct type_record {
    const struct type_record *const *virtual_table; /* the record's own type lies just before it */
    const char *name;
    const struct type_record *base;
} type_record;

/* What the C++ runtime keeps in front of the unwinder's part. The thrown object follows that. */
typedef struct exception_header {
    const void *type; /* in a rethrown exception of libstdc++, the original object */
    void *others[9];
    struct _Unwind_Exception unwinding;
} exception_header;

/* The virtual table of a std::exception. */
typedef struct exception_methods {
    void (*destructors[2])(void *self);
    const char *(*what)(const void *self);
} exception_methods;

static bool is_standard(const type_record *type) {
    while (strcmp(type->virtual_table[-1]->name, "N10__cxxabiv120__si_class_type_infoE") == 0)
        type = type->base;
    return strcmp(type->name, "St9exception") == 0;
}

static void describe(const struct _Unwind_Exception *thrown, sard_error *reason) {
    const uint64_t from_gcc = 0x474e5543432b2b00, from_clang = 0x434c4e47432b2b00;
    const void *object = thrown + 1;
    if (thrown->exception_class == from_gcc + 1)
        object = ((const exception_header *)object - 1)->type;
    else if (thrown->exception_class != from_gcc && thrown->exception_class != from_clang)
        object = NULL;
    const type_record *type = object ? ((const exception_header *)object - 1)->type : NULL;
    if (type && is_standard(type))
        error_write(reason, "%s", (*(const exception_methods *const *)object)->what(object));
    else
        error_write(reason, "an exception of the type '%s' was thrown", type ? type->name : "?");
}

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
    /* 0x1b means a 32-bit relative address. Coming last, this also rules out a tail call. */
    __asm__ volatile(".cfi_personality 0x1b, catch_all" ::: "memory");
}

bool call_catching(void (*function)(void *), void *argument, sard_error *reason) {
    catcher own = {0}, *outer = innermost;
    innermost = &own;
    if (setjmp(own.resume) == 0)
        call_in_catching_frame(function, argument);
    innermost = outer;
    if (!own.thrown)
        return true;
    describe(own.thrown, reason);
    dispose(own.thrown);
    return false;
}
