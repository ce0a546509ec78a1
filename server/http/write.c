/* Writes the body of the answer to an inference request. */
#include "server/http/routes.h"

#include "frontend/json_tensor.h"
#include "server/core/tensors.h"

#include <event2/buffer.h>
#include <string.h>

static sard_status check_for_json(exchange *job, const wanted_output *wanted) {
    return json_check_output(wanted->output->port->name, job->outputs[wanted->output->index],
                             "ask /infer for it as a binary tensor", &job->error);
}

static void put_text(json_writer *out, const char *before, const char *text) {
    json_put(out, before);
    json_put_string(out, text, strlen(text));
}

static sard_status put_output(json_writer *out, exchange *job, const wanted_output *wanted) {
    const sard_tensor *tensor = NULL;
    TRY(exchange_output_tensor(job, wanted, &tensor));
    put_text(out, "{\"name\":", wanted->output->port->name);
    put_text(out, ",\"datatype\":", datatype_name(sard_tensor_type(tensor)));
    json_put(out, ",\"shape\":[");
    for (int axis = 0; axis < sard_tensor_rank(tensor); axis++) {
        json_put(out, axis ? "," : "");
        json_put_integer(out, sard_tensor_shape(tensor)[axis]);
    }
    if (wanted->is_binary) {
        json_put(out, "],\"parameters\":{\"binary_data_size\":");
        json_put_integer(out, (int64_t)raw_size(tensor));
        json_put(out, "}");
    } else {
        TRY(check_for_json(job, wanted));
        json_put(out, "],\"data\":");
        TRY(json_put_flat(out, tensor, &job->error));
    }
    json_put(out, "}");
    return SARD_OK;
}

sard_status http_write_infer(exchange *job) {
    json_writer out;
    json_writer_start(&out, add_to_buffer, job->answer);
    put_text(&out, "{\"model_name\":", job->signature->name);
    put_text(&out, ",\"model_version\":", job->signature->version);
    if (job->id) {
        json_put(&out, ",\"id\":");
        json_put_string(&out, job->id, job->id_length);
    }
    json_put(&out, ",\"outputs\":[");
    for (size_t i = 0; i < job->wanted_count; i++) {
        json_put(&out, i ? "," : "");
        TRY(put_output(&out, job, &job->wanted[i]));
    }
    json_put(&out, "]}");
    bool is_whole = json_writer_finish(&out);
    size_t json_size = evbuffer_get_length(job->answer);
    for (size_t i = 0; i < job->wanted_count; i++) {
        if (job->wanted[i].is_binary) {
            job->answer_json_size = json_size;
            is_whole &= add_raw(job->answer, job->outputs[job->wanted[i].output->index]);
        }
    }
    return is_whole ? SARD_OK : OUT_OF_MEMORY(&job->error);
}

sard_status http_write_predict(exchange *job) {
    json_writer out;
    json_writer_start(&out, add_to_buffer, job->answer);
    json_put(&out, "{");
    for (size_t i = 0; i < job->wanted_count; i++) {
        const served_port *output = job->wanted[i].output;
        TRY(check_for_json(job, &job->wanted[i]));
        put_text(&out, i ? "," : "", output->port->name);
        json_put(&out, ":");
        TRY(json_put_value(&out, job->outputs[output->index], &job->error));
    }
    json_put(&out, "}");
    return json_writer_finish(&out) ? SARD_OK : OUT_OF_MEMORY(&job->error);
}
