#include "formats.h"

#include "formats/npy.h"

#include "frontend/json_tensor.h"

#include <string.h>

/* Valid JSON may have "\u0000" in a key, which jansson refuses. */
void expect_json(const char *data, size_t size) {
    json_error_t problem;
    json_t *parsed = json_loadb(
        data, size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    EXPECT(parsed || json_error_code(&problem) == json_error_null_byte_in_key);
    json_decref(parsed);
}

static void expect_same_shape(const sard_tensor *a, const sard_tensor *b) {
    EXPECT(sard_tensor_rank(a) == sard_tensor_rank(b));
    for (int axis = 0; axis < sard_tensor_rank(a); axis++)
        EXPECT(sard_tensor_shape(a)[axis] == sard_tensor_shape(b)[axis]);
}

static void write_npy(const sard_tensor *value) {
    char *bytes = NULL;
    size_t size = 0;
    sard_error error;
    FILE *stream = open_memstream(&bytes, &size);
    sard_status status = npy_write(stream, value, &error);
    fclose(stream);
    if (status == SARD_OK) {
        sard_tensor *again = NULL;
        EXPECT(npy_read((const uint8_t *)bytes, size, sard_tensor_type(value), &again, &error) ==
               SARD_OK);
        expect_same_shape(value, again);
        sard_tensor_release(again);
    }
    free(bytes);
}

static void write_json(const sard_tensor *value) {
    char *text = NULL;
    size_t size = 0;
    sard_error error;
    FILE *stream = open_memstream(&text, &size);
    sard_status status = json_write_value(stream, value, &error);
    fclose(stream);
    if (status == SARD_OK)
        expect_json(text, size);
    free(text);
}

void write_back(sard_tensor *value) {
    if (sard_tensor_kind(value) == SARD_KIND_TENSOR)
        write_npy(value);
    /* An empty tensor with long axes is millions of brackets, which only slow the search. */
    if (sard_tensor_count(value) > 0)
        write_json(value);
    sard_tensor_release(value);
}
