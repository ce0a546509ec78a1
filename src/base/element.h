/* Element types: their sizes, sets of them, and conversion between them. */
#ifndef BASE_ELEMENT_H
#define BASE_ELEMENT_H

#include "sard.h"

#include <stdbool.h>

#define TYPE_COUNT (SARD_INT2 + 1)

typedef uint32_t type_set;

#define TYPE(name) ((type_set)1 << SARD_##name)
#define TYPES_INDEX (TYPE(INT32) | TYPE(INT64))
#define TYPES_SIGNED (TYPE(INT8) | TYPE(INT16) | TYPES_INDEX)
#define TYPES_UNSIGNED (TYPE(UINT8) | TYPE(UINT16) | TYPE(UINT32) | TYPE(UINT64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_HALF (TYPE(FLOAT16) | TYPE(BFLOAT16))
#define TYPES_FLOAT (TYPES_HALF | TYPE(FLOAT32) | TYPE(FLOAT64))
#define TYPES_NUMERIC (TYPES_INTEGER | TYPES_FLOAT)
#define TYPES_FLOAT8                                                                               \
    (TYPE(FLOAT8_E4M3FN) | TYPE(FLOAT8_E4M3FNUZ) | TYPE(FLOAT8_E5M2) | TYPE(FLOAT8_E5M2FNUZ) |     \
     TYPE(FLOAT8_E8M0))
#define TYPES_PACKED (TYPE(UINT4) | TYPE(INT4) | TYPE(FLOAT4_E2M1) | TYPE(UINT2) | TYPE(INT2))
#define TYPES_MINIFLOAT (TYPES_HALF | TYPES_FLOAT8 | TYPE(FLOAT4_E2M1))
#define TYPES_COMPLEX (TYPE(COMPLEX64) | TYPE(COMPLEX128))
#define TYPES_ALL (((type_set)1 << TYPE_COUNT) - 2)
/* What the conversions below accept. */
#define TYPES_REAL (TYPES_ALL & ~(TYPE(STRING) | TYPES_COMPLEX))

static inline bool type_is_valid(int64_t type) {
    return type > 0 && type < TYPE_COUNT;
}

static inline bool type_in(sard_type type, type_set set) {
    return (set >> type & 1) != 0;
}

/* Includes the 16-, 8- and 4-bit formats. */
static inline bool type_is_float(sard_type type) {
    return type_in(type, TYPES_FLOAT | TYPES_MINIFLOAT);
}

/* Bytes per element; 0 for a packed type. */
size_t type_size(sard_type type);

/* The bytes that `count` elements take. */
size_t type_bytes(sard_type type, int64_t count);

/* The type's name as ONNX spells it in "tensor(float)". */
const char *type_onnx_name(sard_type type);

/* Each reads or writes `count` elements, starting at element `first` of `data`. The rules are
 * Cast's: floats round to nearest even, float8 saturates, and integers wrap. A float goes to an
 * integer by truncation (by rounding for the packed types), and NaN gives 0. A uint64 travels in an
 * int64 as its bits. */
void elements_read_float64(sard_type type, const void *data, int64_t first, int64_t count,
                           double *out);
void elements_write_float64(sard_type type, void *data, int64_t first, int64_t count,
                            const double *in);
void elements_read_int64(sard_type type, const void *data, int64_t first, int64_t count,
                         int64_t *out);
void elements_write_int64(sard_type type, void *data, int64_t first, int64_t count,
                          const int64_t *in);

void elements_convert(sard_type to_type, void *to, sard_type from_type, const void *from,
                      int64_t count);

static inline double element_float64(sard_type type, const void *data, int64_t index) {
    double number;
    elements_read_float64(type, data, index, 1, &number);
    return number;
}

static inline int64_t element_int64(sard_type type, const void *data, int64_t index) {
    int64_t number;
    elements_read_int64(type, data, index, 1, &number);
    return number;
}

/* The raw bits of an element of at most 16 bits. Two threads may not write within one byte. */
uint32_t element_code(sard_type type, const void *data, int64_t index);
void element_set_code(sard_type type, void *data, int64_t index, uint32_t code);

#endif
