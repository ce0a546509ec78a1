/* Writes the body of the answer to an inference request. */
#include "server/protocol/protocol.h"

#include "frontend/json_tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static sard_status check_for_json(exchange *job, size_t index) {
    return json_check_output(sard_model_output(job->model, index)->name, job->outputs[index],
                             "ask /infer for it as a binary tensor", &job->error);
}

static sard_status write_text(FILE *stream, const char *before, const char *text,
                              sard_error *error) {
    fputs(before, stream);
    return json_write_string(stream, text, strlen(text), error);
}

/* Closes a stream from open_memstream. */
static sard_status finish_stream(FILE *stream, sard_status status, sard_error *error) {
    bool has_failed = !stream || ferror(stream);
    has_failed |= stream && fclose(stream) != 0;
    return status == SARD_OK && has_failed ? OUT_OF_MEMORY(error) : status;
}

/* Replaces a sequence or a map with a tensor of JSON texts. A sequence gets one for each item. */
static sard_status encode_as_json_texts(sard_tensor **value, sard_error *error) {
    bool is_sequence = sard_tensor_kind(*value) == SARD_KIND_SEQUENCE;
    int64_t count = is_sequence ? (int64_t)sard_tensor_count(*value) : 1;
    sard_string *texts = calloc((size_t)count + 1, sizeof *texts);
    sard_status status = texts ? SARD_OK : OUT_OF_MEMORY(error);
    for (int64_t i = 0; i < count && status == SARD_OK; i++) {
        FILE *stream = open_memstream((char **)&texts[i].data, &texts[i].length);
        if (stream)
            status = json_write_value(
                stream, is_sequence ? sard_tensor_item(*value, (size_t)i) : *value, error);
        status = finish_stream(stream, status, error);
    }
    sard_tensor *container = *value;
    if (status == SARD_OK)
        status = sard_tensor_create(SARD_STRING, 1, &count, texts, value, error);
    if (status == SARD_OK)
        sard_tensor_release(container);
    for (int64_t i = 0; texts && i < count; i++)
        free((char *)texts[i].data);
    free(texts);
    return status;
}

static size_t binary_size(const sard_tensor *tensor) {
    size_t count = sard_tensor_count(tensor);
    if (sard_tensor_type(tensor) != SARD_STRING)
        return count * (size_t)sard_type_bits(sard_tensor_type(tensor)) / 8;
    size_t size = 4 * count;
    for (size_t i = 0; i < count; i++)
        size += ((const sard_string *)sard_tensor_data(tensor))[i].length;
    return size;
}

static void write_binary(FILE *stream, const sard_tensor *tensor) {
    if (sard_tensor_type(tensor) != SARD_STRING) {
        fwrite(sard_tensor_data(tensor), 1, binary_size(tensor), stream);
        return;
    }
    const sard_string *strings = sard_tensor_data(tensor);
    for (size_t i = 0; i < sard_tensor_count(tensor); i++) {
        for (int shift = 0; shift < 32; shift += 8)
            fputc((uint8_t)(strings[i].length >> shift), stream);
        fwrite(strings[i].data, 1, strings[i].length, stream);
    }
}

static sard_status write_output(FILE *stream, exchange *job, wanted_output wanted) {
    const sard_port *port = sard_model_output(job->model, wanted.index);
    bool is_tensor = sard_tensor_kind(job->outputs[wanted.index]) == SARD_KIND_TENSOR;
    if (!is_tensor || !wanted.is_binary)
        TRY(check_for_json(job, wanted.index));
    if (!is_tensor)
        TRY(encode_as_json_texts(&job->outputs[wanted.index], &job->error));
    const sard_tensor *tensor = job->outputs[wanted.index];
    const char *type = protocol_type_name(sard_tensor_type(tensor));
    if (!type)
        return fail(&job->error, SARD_UNSUPPORTED,
                    "output '%s': the protocol cannot carry %s; use /predict", port->name,
                    port->type_text);
    TRY(write_text(stream, "{\"name\":", port->name, &job->error));
    fprintf(stream, ",\"datatype\":\"%s\",\"shape\":[", type);
    for (int axis = 0; axis < sard_tensor_rank(tensor); axis++)
        fprintf(stream, "%s%" PRId64, axis ? "," : "", sard_tensor_shape(tensor)[axis]);
    if (wanted.is_binary) {
        fprintf(stream, "],\"parameters\":{\"binary_data_size\":%zu}", binary_size(tensor));
    } else {
        fputs("],\"data\":", stream);
        TRY(json_write_flat(stream, tensor, &job->error));
    }
    fputc('}', stream);
    return SARD_OK;
}

static sard_status write_response(FILE *stream, exchange *job, const char *model_name,
                                  const char *version) {
    TRY(write_text(stream, "{\"model_name\":", model_name, &job->error));
    TRY(write_text(stream, ",\"model_version\":", version, &job->error));
    if (job->id) {
        fputs(",\"id\":", stream);
        json_dumpf(job->id, stream, JSON_ENCODE_ANY);
    }
    fputs(",\"outputs\":[", stream);
    for (size_t i = 0; i < job->wanted_count; i++) {
        fputs(i ? "," : "", stream);
        TRY(write_output(stream, job, job->wanted[i]));
    }
    fputs("]}", stream);
    size_t json_size = (size_t)ftell(stream);
    for (size_t i = 0; i < job->wanted_count; i++) {
        if (job->wanted[i].is_binary) {
            job->answer_json_size = json_size;
            write_binary(stream, job->outputs[job->wanted[i].index]);
        }
    }
    return SARD_OK;
}

static sard_status write_prediction(FILE *stream, exchange *job) {
    fputc('{', stream);
    for (size_t i = 0; i < job->wanted_count; i++) {
        TRY(check_for_json(job, i));
        TRY(write_text(stream, i ? "," : "", sard_model_output(job->model, i)->name, &job->error));
        fputc(':', stream);
        TRY(json_write_value(stream, job->outputs[i], &job->error));
    }
    fputc('}', stream);
    return SARD_OK;
}

sard_status protocol_write(exchange *job, const char *model_name, const char *version) {
    FILE *stream = open_memstream(&job->answer, &job->answer_size);
    sard_status status = SARD_OK;
    if (stream)
        status = job->is_predict ? write_prediction(stream, job)
                                 : write_response(stream, job, model_name, version);
    return finish_stream(stream, status, &job->error);
}
