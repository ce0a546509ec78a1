/* For the string.h of the systems that lack GNU's memrchr. */
#ifndef BASE_OS_COMMON_GNU_STRING_H
#define BASE_OS_COMMON_GNU_STRING_H

static inline void *memrchr(const void *bytes, int sought, size_t size) {
    for (const unsigned char *at = bytes; size > 0; size--)
        if (at[size - 1] == (unsigned char)sought)
            return (void *)(at + size - 1);
    return NULL;
}

#define mempcpy __builtin_mempcpy

#endif
