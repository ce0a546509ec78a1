#include <stdlib.h>
#include <string.h>

void *memmem(const void *bytes, size_t size, const void *sought, size_t sought_size) {
    if (sought_size == 0)
        return (void *)bytes;
    for (size_t start = 0; size - start >= sought_size; start++) {
        const char *found = memchr((const char *)bytes + start, *(const char *)sought,
                                   size - start - sought_size + 1);
        if (!found || memcmp(found, sought, sought_size) == 0)
            return (void *)found;
        start = (size_t)(found - (const char *)bytes);
    }
    return NULL;
}

char *stpcpy(char *to, const char *from) {
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

char *strcasestr(const char *text, const char *sought) {
    for (size_t length = strlen(sought); strncasecmp(text, sought, length) != 0; text++)
        if (!*text)
            return NULL;
    return (char *)text;
}

char *strsep(char **rest, const char *separators) {
    char *field = *rest, *end = field ? strpbrk(field, separators) : NULL;
    if (end)
        *end++ = 0;
    *rest = end;
    return field;
}

char *windows_strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}
