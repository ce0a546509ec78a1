#include "session/verify/difference.h"

#include "base/checked.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define BLOCK 256
/* Models hide a score by adding -10,000 or less. */
#define MASKED (-9000)
/* A row counts as at least this share of its tensor, since it may be what is left of a difference.
 */
#define LEAST_ROW_SCALE 0x1p-10

static double least_tolerance(sard_type type) {
    if (type == SARD_FLOAT16 || type == SARD_BFLOAT16)
        return type == SARD_FLOAT16 ? 0x1p-9 : 0x1p-6;
    return type_in(type, TYPES_MINIFLOAT) ? 0.25 : 0;
}

static difference compare_strings(const tensor *fast, const tensor *plain) {
    difference found = {0};
    const sard_string *got = fast->data, *wanted = plain->data;
    for (int64_t i = 0; i < tensor_count(plain) && !found.diverges; i++) {
        if (got[i].length == wanted[i].length &&
            (got[i].length == 0 || memcmp(got[i].data, wanted[i].data, got[i].length) == 0))
            continue;
        found = (difference){.diverges = true, .relative = INFINITY};
        number_format(found.detail, sizeof found.detail, "string %" PRId64 " differs", i);
    }
    return found;
}

static double distance(double got, double wanted) {
    if (got == wanted || (isnan(got) && isnan(wanted)))
        return 0;
    return isfinite(got) && isfinite(wanted) ? fabs(got - wanted) : INFINITY;
}

typedef struct comparison {
    const tensor *fast, *plain;
    double tolerance;
    bool spares_masks;
    double least_scale, scale; /* the latter is that of the last range */
} comparison;

static difference compare_range(comparison *both, int64_t begin, int64_t end) {
    const tensor *fast = both->fast, *plain = both->plain;
    bool is_complex = type_in(plain->type, TYPES_COMPLEX);
    sard_type type = !is_complex                     ? plain->type
                     : plain->type == SARD_COMPLEX64 ? SARD_FLOAT32
                                                     : SARD_FLOAT64;
    int64_t total = end << is_complex, worst = -1;
    double tolerance = fmax(both->tolerance, least_tolerance(type));
    double got[BLOCK], wanted[BLOCK], largest = 0, scale = both->least_scale;
    bool has_finite = false;
    for (int64_t first = begin << is_complex; first < total; first += BLOCK) {
        int64_t count = min_i64(BLOCK, total - first);
        elements_read_float64(type, fast->data, first, count, got);
        elements_read_float64(type, plain->data, first, count, wanted);
        for (int64_t i = 0; i < count; i++) {
            double gap = distance(got[i], wanted[i]), size = fabs(wanted[i]);
            has_finite |= isfinite(size);
            if (both->spares_masks && wanted[i] < MASKED && isfinite(gap) &&
                gap <= tolerance * size)
                continue;
            /* A float64 does not hold every 64-bit integer. */
            if (gap == 0 && type_in(type, TYPE(INT64) | TYPE(UINT64)))
                gap = ((int64_t *)fast->data)[first + i] != ((int64_t *)plain->data)[first + i];
            if (gap > largest) {
                largest = gap;
                worst = first + i;
            }
            scale = size > scale && isfinite(size) ? size : scale;
        }
    }
    both->scale = scale;
    if (worst < 0 && begin < end && !has_finite)
        return (difference){.detail = "but no element is finite, so this shows little"};
    if (worst < 0)
        return (difference){0};
    difference found = {.relative = scale > 0 ? largest / scale : INFINITY};
    found.diverges = !type_is_float(type) || !(found.relative <= tolerance);
    number_format(found.detail, sizeof found.detail, "element %" PRId64 " is %.9g, not %.9g",
                  worst >> is_complex, element_float64(type, fast->data, worst),
                  element_float64(type, plain->data, worst));
    return found;
}

static difference compare_items(const tensor *fast, const tensor *plain, double tolerance) {
    difference worst = {0};
    for (int64_t i = 0; i < plain->shape[0] && !worst.diverges; i++) {
        difference item =
            difference_measure(&tensor_items(fast)[i], &tensor_items(plain)[i], tolerance);
        if (!item.diverges && item.relative <= worst.relative)
            continue;
        worst = item;
        number_format(worst.detail, sizeof worst.detail, "in item %" PRId64 ", %s", i, item.detail);
    }
    return worst;
}

difference difference_measure(const tensor *fast, const tensor *plain, double tolerance) {
    difference found = {
        .diverges = true, .relative = INFINITY, .detail = "it is another kind of value"};
    if (fast->kind != plain->kind)
        return found;
    if (plain->kind == SARD_KIND_NONE)
        return (difference){0};
    if (fast->type != plain->type || !tensor_same_shape(fast, plain)) {
        number_format(found.detail, sizeof found.detail, "it is %s %s, not %s %s",
                      sard_type_name(fast->type), SHAPE_OF(fast), sard_type_name(plain->type),
                      SHAPE_OF(plain));
        return found;
    }
    if (plain->kind != SARD_KIND_TENSOR)
        return compare_items(fast, plain, tolerance);
    if (plain->type == SARD_STRING)
        return compare_strings(fast, plain);
    comparison both = {.fast = fast, .plain = plain, .tolerance = tolerance};
    return compare_range(&both, 0, tensor_count(plain));
}

difference difference_measure_closely(const tensor *fast, const tensor *plain, double tolerance,
                                      bool by_row) {
    if (fast->type != plain->type || !tensor_same_shape(fast, plain))
        return difference_measure(fast, plain, tolerance);
    comparison both = {
        .fast = fast, .plain = plain, .tolerance = tolerance, .spares_masks = !by_row};
    int64_t count = tensor_count(plain), length = plain->rank ? plain->shape[plain->rank - 1] : 1;
    difference found = compare_range(&both, 0, count);
    both.least_scale = both.scale * LEAST_ROW_SCALE;
    for (int64_t first = 0; by_row && !found.diverges && first < count; first += length)
        found = compare_range(&both, first, first + length);
    return found;
}

static void write_error(const char *key, double relative, text *out) {
    char number[32] = "null";
    if (isfinite(relative))
        number_format(number, sizeof number, "%.6g", relative);
    text_format(out, ",\"%s\":%s", key, number);
}

void difference_write(const char *name, const difference *found, text *out) {
    text_format(out, "{");
    text_json_field(out, "name", name);
    text_format(out, ",\"agrees\":%s,\"rounding\":%s", found->diverges ? "false" : "true",
                found->is_rounding ? "true" : "false");
    write_error("error", found->relative, out);
    if (found->is_rounding)
        write_error("error_without_rounding", found->without_rounding, out);
    text_json_field(out, "detail", found->detail);
    text_format(out, "}");
}

static bool is_dense_on_host(const tensor *t) {
    if (t->kind == SARD_KIND_TENSOR)
        return !t->device && tensor_is_dense(t);
    for (int64_t i = 0; t->kind != SARD_KIND_NONE && i < t->shape[0]; i++)
        if (!is_dense_on_host(&tensor_items(t)[i]))
            return false;
    return true;
}

sard_status difference_report(const char *name, const tensor *got, const tensor *wanted,
                              double tolerance, char **json, sard_error *error) {
    if (!(tolerance >= 0))
        return fail(error, SARD_INVALID_ARGUMENT, "the tolerance must be 0 or more");
    if (!is_dense_on_host(got) || !is_dense_on_host(wanted))
        return fail(error, SARD_INVALID_ARGUMENT, "only dense values on the host can be compared");
    difference found = difference_measure(got, wanted, tolerance);
    text out = {0};
    difference_write(name, &found, &out);
    return text_finish(&out, json, error);
}
