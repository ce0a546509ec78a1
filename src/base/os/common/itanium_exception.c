#include "base/os/common/itanium_exception.h"

#include <string.h>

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

void itanium_describe(const struct _Unwind_Exception *thrown, sard_error *reason) {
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
