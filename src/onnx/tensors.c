/* TensorProto and SparseTensorProto. */
#include "onnx/importer.h"

#include "onnx/outline.h"

#include <string.h>

static sard_status read_shape(importer *in, span message, uint32_t number, tensor *contents) {
    size_t rank = wire_numbers(message, number, WIRE_VARINT, NULL, 0, &in->is_malformed);
    if (rank > MAX_RANK)
        return fail(in->error, SARD_UNSUPPORTED, "its rank of %zu is past Sard's limit of %d", rank,
                    MAX_RANK);
    contents->rank = (int)wire_numbers(message, number, WIRE_VARINT, contents->shape,
                                       sizeof(int64_t), &in->is_malformed);
    TRY(shape_check(contents->rank, contents->shape, SARD_INVALID_MODEL, in->error));
    tensor_set_dense_strides(contents);
    return SARD_OK;
}

static sard_status allocate(importer *in, tensor *contents) {
    return tensor_allocate(contents, in->unit->memory.account, in->error);
}

static sard_status wrong_amount(importer *in, const tensor *contents, size_t found, size_t needed,
                                const char *unit) {
    return fail(in->error, SARD_INVALID_MODEL,
                "it holds %zu %s, but a %s tensor of shape %s needs %zu", found, unit,
                sard_type_name(contents->type), SHAPE_OF(contents), needed);
}

sard_status read_strings(importer *in, span message, uint32_t number, sard_string *strings) {
    EACH_NUMBERED(field, message, number) {
        strings->length = field.bytes.size;
        TRY(keep_text(in, field.bytes, &strings->data));
        strings++;
    }
    return SARD_OK;
}

static sard_status read_typed(importer *in, span message, tensor *contents) {
    if (contents->type == SARD_STRING) {
        size_t found = count_fields(in, message, TENSOR_STRINGS);
        if (found != (size_t)tensor_count(contents))
            return wrong_amount(in, contents, found, (size_t)tensor_count(contents), "strings");
        TRY(allocate(in, contents));
        return read_strings(in, message, TENSOR_STRINGS, contents->data);
    }
    typed_field field = field_of_type(contents->type);
    size_t found = wire_numbers(message, field.number, field.type, NULL, 0, &in->is_malformed);
    size_t needed = tensor_bytes(contents) / field.width;
    if (found != needed)
        return wrong_amount(in, contents, found, needed, "numbers");
    TRY(allocate(in, contents));
    wire_numbers(message, field.number, field.type, contents->data, field.width, &in->is_malformed);
    return SARD_OK;
}

static sard_status read_external(importer *in, span message, tensor *contents, file_range *stored) {
    file_range range;
    file *borrowed = NULL;
    sard_status status = locate_external(in, message, tensor_bytes(contents), &range, &borrowed);
    if (status == SARD_OK && stored && !borrowed) {
        *stored = range;
        return SARD_OK;
    }
    if (status == SARD_OK)
        status = allocate(in, contents);
    if (status == SARD_OK)
        status = file_read(range, contents->data, in->error);
    file_close(borrowed);
    return status;
}

static sard_status read_raw(importer *in, span raw, tensor *contents, file_range *stored) {
    if (raw.size != tensor_bytes(contents))
        return wrong_amount(in, contents, raw.size, tensor_bytes(contents), "bytes");
    file_range range = {
        .source = in->model_file, .offset = (size_t)(raw.data - in->model_bytes), .size = raw.size};
    if (stored) {
        *stored = range;
        return SARD_OK;
    }
    TRY(allocate(in, contents));
    if (raw.size >= OUTLINE_LEAST_GAP)
        return file_read(range, contents->data, in->error);
    memcpy(contents->data, raw.data, raw.size);
    return SARD_OK;
}

sard_status read_tensor_header(importer *in, span message, tensor *contents) {
    *contents = (tensor){0};
    int64_t type = find_integer(in, message, TENSOR_TYPE);
    if (!type_is_valid(type))
        return fail(in->error, type > 0 ? SARD_UNSUPPORTED : SARD_INVALID_MODEL,
                    "its element type, number %" PRId64 ", is not known", type);
    contents->type = (sard_type)type;
    return read_shape(in, message, TENSOR_DIMS, contents);
}

sard_status read_tensor(importer *in, span message, tensor *contents, file_range *stored) {
    TRY(read_tensor_header(in, message, contents));
    sard_type type = contents->type;
    if (find_bytes(in, message, TENSOR_SEGMENT).data)
        return fail(in->error, SARD_UNSUPPORTED, "tensors split into segments are not supported");
    if (tensor_count(contents) <= SMALL_TENSOR || type == SARD_BOOL)
        stored = NULL;

    span raw = find_bytes(in, message, TENSOR_RAW);
    bool is_external = find_integer(in, message, TENSOR_IS_EXTERNAL) == 1;
    if (type == SARD_STRING && (is_external || raw.size > 0))
        return fail(in->error, SARD_INVALID_MODEL, "strings cannot be raw or external data");
    if (is_external)
        TRY(read_external(in, message, contents, stored));
    else if (raw.size > 0)
        TRY(read_raw(in, raw, contents, stored));
    else
        TRY(read_typed(in, message, contents));
    for (int64_t i = 0, count = tensor_count(contents); type == SARD_BOOL && i < count; i++)
        ((uint8_t *)contents->data)[i] = ((uint8_t *)contents->data)[i] != 0;
    return SARD_OK;
}

/* The position of the value number `index` in the dense tensor; -1 when it is out of range. */
static int64_t sparse_position(const tensor *indices, int64_t index, const tensor *dense) {
    if (indices->rank == 1) {
        int64_t position = element_int64(indices->type, indices->data, index);
        return position >= 0 && position < tensor_count(dense) ? position : -1;
    }
    int64_t position = 0;
    for (int axis = 0; axis < dense->rank; axis++) {
        int64_t place = element_int64(indices->type, indices->data, index * dense->rank + axis);
        if (place < 0 || place >= dense->shape[axis])
            return -1;
        position += place * dense->strides[axis];
    }
    return position;
}

static sard_status scatter(importer *in, const tensor *values, const tensor *indices,
                           tensor *dense) {
    int64_t count = tensor_count(values);
    bool fits = type_in(indices->type, TYPES_SIGNED) && indices->shape[0] == count &&
                (indices->rank == 1 || (indices->rank == 2 && indices->shape[1] == dense->rank));
    if (values->rank != 1 || (count > 0 && !fits))
        return fail(in->error, SARD_INVALID_MODEL,
                    "its %s indices of shape %s do not go with values of shape %s",
                    sard_type_name(indices->type), SHAPE_OF(indices), SHAPE_OF(values));
    size_t size = type_size(dense->type);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = sparse_position(indices, i, dense);
        if (position < 0)
            return fail(in->error, SARD_INVALID_MODEL,
                        "its index number %" PRId64 " is outside the shape %s", i, SHAPE_OF(dense));
        if (size > 0)
            memcpy((char *)dense->data + (size_t)position * size,
                   (const char *)values->data + (size_t)i * size, size);
        else
            element_set_code(dense->type, dense->data, position,
                             element_code(values->type, values->data, i));
    }
    return SARD_OK;
}

static sard_status densify(importer *in, span message, tensor *values, tensor *indices,
                           tensor *dense) {
    TRY(read_tensor(in, find_bytes(in, message, SPARSE_VALUES), values, NULL));
    if (tensor_count(values) > 0)
        TRY(read_tensor(in, find_bytes(in, message, SPARSE_INDICES), indices, NULL));
    dense->type = values->type;
    TRY(read_shape(in, message, SPARSE_DIMS, dense));
    size_t limit = size_add(MAX_DENSIFIED_BYTES, size_multiply(in->model_file->size, 64));
    in->densified_bytes = size_add(in->densified_bytes, tensor_bytes(dense));
    if (in->densified_bytes > limit)
        return fail(in->error, SARD_UNSUPPORTED,
                    "the sparse tensors, made dense, would be past Sard's limit of %zu MiB",
                    limit >> 20);
    TRY(allocate(in, dense));
    memset(dense->data, 0, tensor_bytes(dense));
    for (int64_t i = 0, count = tensor_count(dense); dense->type == SARD_STRING && i < count; i++)
        ((sard_string *)dense->data)[i].data = "";
    return scatter(in, values, indices, dense);
}

sard_status read_sparse_tensor(importer *in, span message, tensor *contents) {
    tensor values = {0}, indices = {0};
    *contents = (tensor){0};
    sard_status status = densify(in, message, &values, &indices, contents);
    tensor_release(&values);
    tensor_release(&indices);
    return status;
}

sard_status read_constant(importer *in, span message, bool is_sparse, graph *g, const char *name,
                          value **result) {
    tensor contents;
    file_range stored = {0};
    sard_status status = is_sparse ? read_sparse_tensor(in, message, &contents)
                                   : read_tensor(in, message, &contents, &stored);
    if (status != SARD_OK) {
        tensor_release(&contents);
        error_prefix(in->error, "the tensor '%.200s'", name);
        return status;
    }
    *result = graph_add_constant(g, name, &contents);
    if (!*result)
        return fail_memory(in->error);
    (*result)->stored = stored;
    return SARD_OK;
}
