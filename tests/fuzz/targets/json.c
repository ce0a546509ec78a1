/* JSON inputs. The first byte chooses the port's element type, and the second its kind. */
#include "formats.h"
#include "frontend/json_tensor.h"

static const int64_t sizes[] = {-1, 3, 2};
static const sard_port ports[] = {
    {"x", "tensor", SARD_KIND_TENSOR, .rank = -1},
    {"x", "optional(tensor)", SARD_KIND_TENSOR, .rank = 3, .shape = sizes, .is_optional = 1},
    {"x", "seq(tensor)", SARD_KIND_SEQUENCE, .rank = -1},
    {"x", "map(string,tensor)", SARD_KIND_MAP, .rank = -1},
    {"x", "map(int64,tensor)", SARD_KIND_MAP, .rank = -1},
    {"x", "seq(map(int64,tensor))", SARD_KIND_SEQUENCE, .rank = -1},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    judge_json((const char *)data + 2, size - 2);
    sard_port port = ports[data[1] % (sizeof ports / sizeof *ports)];
    port.type = (sard_type)(data[0] % (SARD_INT2 + 1));
    sard_tensor *value = NULL;
    sard_error error;
    json_text text;
    sard_status status = json_text_open(&text, data + 2, size - 2, &error);
    if (status == SARD_OK)
        status = json_read_value(view_root(&text), &port, &value, &error);
    json_text_close(&text);
    if (status == SARD_OK && value)
        write_back(value);
    return 0;
}
