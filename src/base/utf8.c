#include "base/utf8.h"

int utf8_decode(const char *at, const char *end, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t code = (unsigned char)*at;
    *character = code < 0x80 ? code : REPLACEMENT_CHARACTER;
    int length = code < 0xc0 || code > 0xf4 ? 1 : code < 0xe0 ? 2 : code < 0xf0 ? 3 : 4;
    if (length == 1 || length > end - at)
        return 1;
    code &= 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 1;
        code = code << 6 | (at[i] & 0x3f);
    }
    if (code < smallest[length] || !unicode_is_character(code))
        return 1;
    *character = code;
    return length;
}

int utf8_write(uint32_t character, char *out) {
    int length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (int i = length - 1; i > 0; i--, character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3f));
    out[0] = (char)(length == 1 ? character : 0xff00U >> length | character);
    return length;
}
