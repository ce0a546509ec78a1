/* Request bodies, through the server's reading, batching, running and writing, without a socket.
 *
 * The first byte chooses the model, and the second the route and whether there is a batch. A zero
 * byte after those ends the JSON, and binary tensors follow it. */
#include "formats.h"
#include "server/http/routes.h"
#include "serving.h"

#include <event2/buffer.h>
#include <string.h>

static const inference_protocol routes[] = {
    {.read = http_read_infer, .write = http_write_infer},
    {.read = http_read_predict, .write = http_write_predict}};

static exchange *receive(const fuzzed_model *model, uint8_t route, const uint8_t *body,
                         size_t size) {
    const uint8_t *gap = memchr(body, 0, size);
    exchange *job = fuzzed_request(&model->ports, &routes[route & 1], body, size - (gap != NULL));
    if (gap) {
        job->json_size = (size_t)(gap - body);
        memcpy(job->body.data + job->json_size, gap + 1, job->body.size - job->json_size);
    }
    return job;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    judge_json((const char *)data + 2, strnlen((const char *)data + 2, size - 2));
    const fuzzed_model *model = fuzzed_model_at(data[0]);
    exchange *job = receive(model, data[1], data + 2, size - 2);
    if (fuzzed_inference(model, job,
                         data[1] & 2 ? receive(model, data[1], data + 2, size - 2) : NULL))
        expect_json((const char *)evbuffer_pullup(job->answer, -1),
                    job->answer_json_size ? job->answer_json_size
                                          : evbuffer_get_length(job->answer));
    exchange_free(job);
    return 0;
}
