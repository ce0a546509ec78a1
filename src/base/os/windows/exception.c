/* Every C++ exception is a structured exception here, which C can catch. Faults pass through. */
#include "base/os/exception.h"

#include "base/os/windows/win32.h"

#include "base/os/common/itanium_exception.h"

#include <string.h>

#define THROWN_BY_MICROSOFTS 0xe06d7363
#define THROWN_BY_MINGW 0x20474343

/* How Microsoft's compiler describes what is thrown. Offsets count from the thrower's module. */
typedef struct throw_record {
    int32_t attributes, destructor, compatibility, bases;
} throw_record;

/* The type itself, and then each of its bases. */
typedef struct base_list {
    int32_t count, offsets[];
} base_list;

typedef struct base_record {
    int32_t properties, type, position, virtual_position;
} base_record;

typedef struct type_record {
    const void *virtual_table, *spare;
    char name[];
} type_record;

/* The virtual table of a std::exception. */
typedef struct exception_methods {
    void *destructor;
    const char *(*what)(const void *self);
} exception_methods;

static void describe_microsofts(const EXCEPTION_RECORD *thrown, sard_error *reason) {
    const char *object = (const char *)thrown->ExceptionInformation[1];
    const throw_record *record = (const throw_record *)thrown->ExceptionInformation[2];
    const char *module = (const char *)thrown->ExceptionInformation[3];
    error_write(reason, "an exception was thrown");
    if (!record) /* it was thrown again, and only its own runtime knows what it is */
        return;
    const base_list *bases = (const base_list *)(module + record->bases);
    for (int i = 0; i < bases->count; i++) {
        const base_record *base = (const base_record *)(module + bases->offsets[i]);
        const char *name = ((const type_record *)(module + base->type))->name;
        if (i == 0)
            error_write(reason, "an exception of the type '%s' was thrown", name);
        if (strcmp(name, ".?AVexception@std@@") == 0 && base->virtual_position < 0) {
            const void *standard = object + base->position;
            error_write(reason, "%s",
                        (*(const exception_methods *const *)standard)->what(standard));
        }
    }
}

/* This runs before any frame is unwound. Microsoft's object lies in the frame that threw it. */
static int accept_exception(const EXCEPTION_RECORD *thrown, struct _Unwind_Exception **to_dispose,
                            sard_error *reason) {
    if (thrown->ExceptionCode == THROWN_BY_MICROSOFTS) {
        describe_microsofts(thrown, reason);
    } else if (thrown->ExceptionCode == THROWN_BY_MINGW) {
        *to_dispose = (struct _Unwind_Exception *)thrown->ExceptionInformation[0];
        itanium_describe(*to_dispose, reason);
    } else {
        return EXCEPTION_CONTINUE_SEARCH;
    }
    return EXCEPTION_EXECUTE_HANDLER;
}

bool call_catching(void (*function)(void *), void *argument, sard_error *reason) {
    struct _Unwind_Exception *thrown = NULL;
    __try {
        function(argument);
    } __except (accept_exception(GetExceptionInformation()->ExceptionRecord, &thrown, reason)) {
        if (thrown && thrown->exception_cleanup)
            thrown->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, thrown);
        return false;
    }
    return true;
}
