/* Triton's config.pbtxt. The first byte chooses the model that it describes. What is accepted must
 * be fit to send on both protocols, and to check and reshape tensors by. */
#include "formats.h"
#include "server/core/queries.h"
#include "server/protobuf/messages.h"
#include "server/repository/config.h"
#include "serving.h"

#include <string.h>

static void describe(served_model *served) {
    json_t *config = query_model_config(&(query){.served = served});
    char *json = json_dumps(config, JSON_COMPACT);
    EXPECT(json);
    expect_json(json, strlen(json));
    text wire = {0};
    bool is_malformed = false;
    proto_encode(&wire, &model_config_message, config);
    EXPECT(wire_count((span){(uint8_t *)wire.data, wire.length}, 1, &is_malformed) == 1);
    EXPECT(!is_malformed);
    memory_free(wire.data);
    free(json);
    json_decref(config);
}

static void adapt(const served_ports *ports, bool are_inputs) {
    for (const served_port *p = ports->items; p < ports->items + ports->count; p++) {
        tensor_shape shape = are_inputs || !p->is_reshaped ? p->shape : p->model_shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.sizes[axis] = shape.sizes[axis] < 0 ? 2 : shape.sizes[axis];
        sard_tensor *tensor = NULL;
        sard_error error;
        size_t count = 0;
        if (shape_count(&shape, &count, &error) == SARD_OK && count < 1000 &&
            sard_tensor_create(SARD_INT8, shape.rank, shape.sizes, NULL, &tensor, NULL) ==
                SARD_OK &&
            signature_adapt(p, are_inputs, &tensor, &error) == SARD_OK)
            EXPECT(sard_tensor_count(tensor) == count);
        sard_tensor_release(tensor);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 1)
        return 0;
    static served_model served;
    served.settings = (serving_settings){.queue_limit = 1, .workers = 1, .max_batch = 1};
    json_t *config = NULL;
    sard_error error = {""};
    sard_status status = config_parse((const char *)data + 1, size - 1, NULL, "m", &served.settings,
                                      &config, &error);
    if (status == SARD_OK) {
        EXPECT(served.settings.workers > 0 && served.settings.queue_limit > 0);
        served.max_batch = served.settings.max_batch;
        status = signature_create(&served.signature, "m", "1",
                                  fuzzed_model_at(data[0])->ports.model, config, &error);
        if (status == SARD_OK) {
            describe(&served);
            adapt(&served.signature.inputs, true);
            adapt(&served.signature.outputs, false);
        }
        signature_clear(&served.signature);
    }
    EXPECT(status == SARD_OK || (status != SARD_OUT_OF_MEMORY && error.message[0]));
    json_decref(config);
    return 0;
}
