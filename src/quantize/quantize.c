#include "quantize/quantize.h"

#include "base/log.h"
#include "ops/quantized/compressed_weight.h"
#include "quantize/trial.h"
#include "quantize/widen.h"

/* A language model's activations have outliers that no fixed range can hold. */
static bool may_fix_ranges(const conversion *job) {
    return job->wanted == PRECISION_INT8 && job->samples && !job->are_samples_invented &&
           job->logits < 0;
}

static sard_status calibrate_twin(const conversion *job, calibration *seen, sard_error *error) {
    module *twin;
    sard_status status = job->load_twin(job->source, job->account, &twin, error);
    if (status == SARD_OK)
        return calibrate(twin, job->preparing, job->pool, job->samples, seen, error);
    module_destroy(twin);
    return status;
}

/* A model may well refuse invented inputs, and is then converted without running it. */
static sard_status excuse(const conversion *job, sard_status status, const sard_error *error) {
    if (status == SARD_OK || !job->are_samples_invented || trial_must_stop(status))
        return status;
    log_message(SARD_LOG_WARNING,
                "the layers were not checked, because the model does not run on invented inputs; "
                "give it calibration samples (%s)",
                error->message);
    return SARD_OK;
}

static bool has_codes(const layer *own) {
    return own->leader->blocks[0].is_close || own->leader->blocks[1].is_close ||
           own->plain[0].codes.data || own->plain[1].codes.data;
}

static void log_refusals(const layer_list *list) {
    for (const layer *own = list->layers; own < list->layers + list->count; own++) {
        bool was_tried = own->plain[0].is_tried || own->plain[1].is_tried || own->blocks[1].depth;
        if (was_tried && !has_codes(own))
            log_message(SARD_LOG_INFO, "'%s' stays float32: it would overflow or lose too much",
                        own->weights->name);
    }
}

static sard_status convert(module *unit, const conversion *job, calibration *seen, layer_list *list,
                           sard_error *error) {
    sard_status run = SARD_OK;
    if (job->samples && (job->wanted == PRECISION_INT4 || may_fix_ranges(job)))
        TRY(excuse(job, run = calibrate_twin(job, seen, error), error));
    TRY(layers_find(list, unit, may_fix_ranges(job), error));
    if (job->samples && run == SARD_OK && list->count > 0)
        TRY(excuse(job, widen_layers(list, job, error), error));
    int count;
    TRY(layers_apply(list, unit, &count, error));
    log_refusals(list);
    if (count == 0)
        log_message(SARD_LOG_WARNING, "the model has no float32 weights that can be converted");
    return job->wanted == PRECISION_BF16 ? record_conversion_to_bfloat16(unit, error) : SARD_OK;
}

sard_status quantize_module(module *unit, const conversion *job, sard_error *error) {
    calibration seen = {.memory.account = job->account};
    layer_list list = {
        .memory.account = job->account, .wanted = job->wanted, .seen = &seen, .pool = job->pool};
    sard_status status = convert(unit, job, &seen, &list, error);
    layers_destroy(&list);
    arena_destroy(&seen.memory);
    return status;
}
