#include "formats.h"
#include "formats/tensor_proto.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sard_tensor *value = NULL;
    sard_string name;
    sard_error error;
    if (tensor_proto_read(data, size, &value, &name, &error) != SARD_OK)
        return 0;
    EXPECT(name.length == 0 || (name.data >= (const char *)data &&
                                name.data + name.length <= (const char *)data + size));
    write_back(value);
    return 0;
}
