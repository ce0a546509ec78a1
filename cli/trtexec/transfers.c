#include "trtexec/transfers.h"

#include "frontend/failure.h"

#include <stdlib.h>
#include <string.h>

static bool is_on_gpu(const sard_tensor *value) {
    return value && strcmp(sard_tensor_device(value, NULL), "cpu") != 0;
}

sard_status transfers_open(const session *on_host, const sard_model *model, session *on_device,
                           sard_error *error) {
    *on_device = (session){.context = on_host->context,
                           .inputs = calloc(on_host->input_count + 1, sizeof(sard_tensor *)),
                           .outputs = calloc(on_host->output_count + 1, sizeof(sard_tensor *))};
    if (!on_device->inputs || !on_device->outputs)
        return OUT_OF_MEMORY(error);
    on_device->input_count = on_host->input_count;
    on_device->output_count = on_host->output_count;
    int number = 0;
    const char *provider = sard_model_provider(model, &number);
    for (size_t i = 0; i < on_host->input_count; i++) {
        sard_tensor *input = on_host->inputs[i];
        if (input && sard_tensor_kind(input) == SARD_KIND_TENSOR &&
            sard_tensor_type(input) != SARD_STRING)
            TRY(sard_tensor_create_on(provider, number, sard_tensor_type(input),
                                      sard_tensor_rank(input), sard_tensor_shape(input), NULL,
                                      &on_device->inputs[i], error));
        else
            on_device->inputs[i] = input;
    }
    for (size_t i = 0; i < on_host->output_count; i++)
        TRY(sard_context_keep_on_device(on_device->context, i, 1, error));
    return transfers_upload(on_host, on_device, error);
}

void transfers_close(session *on_device) {
    for (size_t i = 0; i < on_device->input_count; i++)
        if (!is_on_gpu(on_device->inputs[i]))
            on_device->inputs[i] = NULL;
    for (size_t i = 0; i < on_device->output_count; i++)
        sard_context_keep_on_device(on_device->context, i, 0, NULL);
    on_device->context = NULL;
    session_close(on_device);
}

sard_status transfers_upload(const session *on_host, const session *on_device, sard_error *error) {
    for (size_t i = 0; i < on_device->input_count; i++)
        if (is_on_gpu(on_device->inputs[i]))
            TRY(sard_tensor_copy(on_device->inputs[i], on_host->inputs[i], error));
    return SARD_OK;
}

static bool can_receive(const sard_tensor *to, const sard_tensor *from) {
    size_t rank = (size_t)sard_tensor_rank(from);
    return to && sard_tensor_kind(to) == SARD_KIND_TENSOR &&
           sard_tensor_type(to) == sard_tensor_type(from) && sard_tensor_rank(to) == (int)rank &&
           memcmp(sard_tensor_shape(to), sard_tensor_shape(from), rank * sizeof(int64_t)) == 0;
}

sard_status transfers_download(session *on_host, session *on_device, sard_error *error) {
    for (size_t i = 0; i < on_device->output_count; i++) {
        sard_tensor **to = &on_host->outputs[i], *from = on_device->outputs[i];
        if (!is_on_gpu(from)) {
            sard_tensor_release(*to);
            *to = from;
            on_device->outputs[i] = NULL;
            continue;
        }
        if (!can_receive(*to, from)) {
            sard_tensor_release(*to);
            *to = NULL;
            TRY(sard_tensor_create(sard_tensor_type(from), sard_tensor_rank(from),
                                   sard_tensor_shape(from), NULL, to, error));
        }
        TRY(sard_tensor_copy(*to, from, error));
    }
    return SARD_OK;
}
