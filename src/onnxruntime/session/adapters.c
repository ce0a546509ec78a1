/* Reads a LoRA adapter, an .onnx_adapter file. That is a FlatBuffer with the identifier "TORT":
 *   table Adapter { format_version: int; adapter_version: int; model_version: int;
 *                   parameters: [Parameter] }
 *   table Parameter { name: string; dims: [int64]; data_type: int; raw_data: [ubyte] } */
#include "base/os/file.h"
#include "onnxruntime/session/run_options.h"

#include <string.h>

enum {
    ADAPTER_FORMAT = 0,
    ADAPTER_PARAMETERS = 3,
    PARAMETER_NAME = 0,
    PARAMETER_SHAPE = 1,
    PARAMETER_TYPE = 2,
    PARAMETER_DATA = 3,
    MOST_PARAMETERS = 16384,
    LONGEST_NAME = 1023
};

/* A position of 0 stands for a field that is absent. */
typedef struct flat_reader {
    const unsigned char *bytes;
    uint64_t size;
    uint64_t copied; /* parameters may share bytes, so a small file could ask for much memory */
    bool is_malformed;
} flat_reader;

typedef struct flat_vector {
    uint64_t first, count;
} flat_vector;

static bool has_bytes(flat_reader *in, uint64_t position, uint64_t size) {
    in->is_malformed |= position > in->size || size > in->size - position;
    return !in->is_malformed;
}

static uint64_t read_number(flat_reader *in, uint64_t position, int size) {
    uint64_t number = 0;
    if (has_bytes(in, position, (uint64_t)size))
        while (size-- > 0)
            number = number << 8 | in->bytes[position + (uint64_t)size];
    return number;
}

static uint64_t follow(flat_reader *in, uint64_t position) {
    return position + read_number(in, position, 4);
}

static uint64_t find_field(flat_reader *in, uint64_t table, int field) {
    uint64_t offsets = table - (uint64_t)(int32_t)read_number(in, table, 4);
    uint64_t slot = 4 + 2 * (uint64_t)field;
    uint64_t offset = slot < read_number(in, offsets, 2) ? read_number(in, offsets + slot, 2) : 0;
    return offset ? table + offset : 0;
}

static int32_t read_integer(flat_reader *in, uint64_t table, int field) {
    uint64_t position = find_field(in, table, field);
    return position ? (int32_t)read_number(in, position, 4) : 0;
}

static flat_vector read_vector(flat_reader *in, uint64_t table, int field, uint64_t item_size) {
    uint64_t position = find_field(in, table, field), start = position ? follow(in, position) : 0;
    flat_vector vector = {.first = start + 4, .count = start ? read_number(in, start, 4) : 0};
    return has_bytes(in, vector.first, vector.count * item_size) ? vector : (flat_vector){0};
}

static OrtStatus *refuse(const char *reason) {
    return status_format(ORT_FAIL, "the bytes are not a LoRA adapter: %s", reason);
}

static OrtStatus *read_parameter(flat_reader *in, uint64_t table, named_values *parameters) {
    flat_vector name = read_vector(in, table, PARAMETER_NAME, 1),
                shape = read_vector(in, table, PARAMETER_SHAPE, 8),
                data = read_vector(in, table, PARAMETER_DATA, 1);
    tensor t = {.type = (sard_type)read_integer(in, table, PARAMETER_TYPE)};
    if (in->is_malformed || (in->copied += data.count) > in->size)
        return refuse("they are cut short or damaged");
    if (name.count == 0 || name.count > LONGEST_NAME || shape.count > MAX_RANK ||
        !type_is_valid(t.type) || t.type == SARD_STRING)
        return refuse("a parameter has no valid name, rank or type");
    for (; (uint64_t)t.rank < shape.count; t.rank++)
        t.shape[t.rank] = (int64_t)read_number(in, shape.first + 8 * (uint64_t)t.rank, 8);
    if (shape_check(t.rank, t.shape, SARD_INVALID_FILE, NULL) != SARD_OK ||
        tensor_bytes(&t) != data.count)
        return refuse("a parameter's shape does not match its data");

    char terminated[LONGEST_NAME + 1] = "";
    memcpy(terminated, in->bytes + name.first, name.count);
    tensor *copy;
    sard_error error;
    CHECK(status_of(
        sard_tensor_create(t.type, t.rank, t.shape, in->bytes + data.first, &copy, &error),
        &error));
    OrtValue *parameter;
    CHECK(value_create(copy, host_place(), &parameter));
    OrtStatus *status = named_put(parameters, terminated, parameter, NULL);
    ReleaseValue(parameter);
    return status;
}

static OrtStatus *read_adapter(flat_reader *in, named_values *parameters) {
    if (in->size < 8 || memcmp(in->bytes + 4, "TORT", 4) != 0)
        return refuse("they lack its identifier");
    uint64_t root = follow(in, 0);
    int32_t format = read_integer(in, root, ADAPTER_FORMAT);
    flat_vector tables = read_vector(in, root, ADAPTER_PARAMETERS, 4);
    if (in->is_malformed)
        return refuse("they are cut short or damaged");
    if (format != 1 || tables.count > MOST_PARAMETERS)
        return status_format(ORT_NOT_IMPLEMENTED,
                             "Sard reads adapters of format 1 with at most %d parameters, not of "
                             "format %d with %" PRIu64,
                             MOST_PARAMETERS, format, tables.count);
    for (uint64_t i = 0; i < tables.count; i++)
        CHECK(read_parameter(in, follow(in, tables.first + 4 * i), parameters));
    return NULL;
}

/* The parameters stay on the host, whatever the allocator, and each run copies them to a GPU. */
OrtStatus *CreateLoraAdapterFromArray(const void *bytes, size_t size, OrtAllocator *from,
                                      OrtLoraAdapter **result) {
    (void)from;
    NEED(bytes, result);
    OrtLoraAdapter *adapter = memory_allocate_zeroed(NULL, sizeof *adapter);
    flat_reader in = {.bytes = bytes, .size = size};
    OrtStatus *status = adapter ? read_adapter(&in, &adapter->parameters) : status_memory();
    if (status)
        ReleaseLoraAdapter(adapter);
    else
        *result = adapter;
    return status;
}

OrtStatus *CreateLoraAdapter(const ORTCHAR_T *path, OrtAllocator *from, OrtLoraAdapter **result) {
    NEED(path, result);
    DECODE_PATH(decoded, path);
    file *opened;
    sard_error error;
    CHECK(status_of(file_open(decoded, &opened, &error), &error));
    file_range whole = {.source = opened, .size = opened->size};
    void *bytes = memory_allocate(NULL, whole.size);
    OrtStatus *status =
        bytes ? status_of(file_read(whole, bytes, &error), &error) : status_memory();
    if (!status)
        status = CreateLoraAdapterFromArray(bytes, whole.size, from, result);
    memory_free(bytes);
    file_close(opened);
    return status;
}

void ReleaseLoraAdapter(OrtLoraAdapter *adapter) {
    if (adapter)
        named_truncate(&adapter->parameters, 0);
    memory_free(adapter);
}
