#include "session/load/engine_open.h"

#include "base/log.h"
#include "cpu/cpu.h"
#include "engine/prepared.h"
#include "session/load/prepare.h"

sard_error engine_fingerprint(const sard_model *model) {
    const provider *cpu = model_cpu(model);
    sard_error words;
    error_write(&words, "%s with %s kernels, features %u, optimize=%s, Sard %s build %s",
                model->providers[0]->name, cpu_isa_name(cpu), cpu_features(cpu),
                optimize_names[model->optimize], SARD_VERSION, build_fingerprint);
    return words;
}

bool engine_can_store(const sard_model *model) {
    return !model_has_gpu(model);
}

/* The section holds the verdict as a digit, and then its reason. */
static bool read_rows(span stored, row_verdict *verdict) {
    const char *text = (const char *)stored.data;
    if (stored.size == 0 || stored.size >= sizeof verdict->reason.message || text[0] < '0' ||
        text[0] > '0' + SARD_ROWS_SHARE_SCALE)
        return false;
    verdict->rows = (sard_rows)(text[0] - '0');
    error_write(&verdict->reason, "%.*s", (int)stored.size - 1, text + 1);
    return true;
}

/* Restores the programs. If the engine is sound but its prepared part does not suit, this succeeds
 * without any program, and writes `reason` unless it was built for this GPU provider. */
static sard_status restore(sard_model *model, const opened_source *opened, sard_error *reason,
                           sard_error *error) {
    container *engine = opened->engine;
    span stored, rows;
    TRY(container_read(engine, container_next(engine, SECTION_ROWS, NULL), &rows, error));
    TRY(container_read(engine, container_next(engine, SECTION_FINGERPRINT, NULL), &stored, error));
    sard_error own = engine_fingerprint(model);
    if (!stored.data) {
        error_write(reason, "has no prepared part");
        return SARD_OK;
    }
    if (!span_equals(stored, own.message)) {
        error_write(reason, "was prepared for %.*s, but this is %s",
                    (int)min_i64((int64_t)stored.size, 200), (const char *)stored.data,
                    own.message);
        return SARD_OK;
    }
    if (!engine_can_store(model)) /* this is no surprise, and needs no warning */
        return SARD_OK;
    if (!read_rows(rows, &model->rows)) {
        error_write(reason, "has a prepared part that does not say whether rows are independent");
        return SARD_OK;
    }
    prepared_model restored;
    program_options preparing = model_program_options(model);
    bool is_damaged;
    sard_status status = prepared_restore(engine, &preparing, opened->options.plugins,
                                          model->account, &restored, &is_damaged, reason);
    model->prepared = restored.prepared;
    model->open = restored.open;
    model->defaults = restored.defaults;
    if (status == SARD_OK)
        return SARD_OK;
    model_release_programs(model);
    container_release_kept(engine);
    if (is_damaged || status == SARD_OUT_OF_MEMORY || status == SARD_MEMORY_LIMIT)
        return fail(error, status, "%s", reason->message);
    error_prefix(reason, "has a prepared part that cannot be used");
    return SARD_OK;
}

sard_status model_open_engine(sard_model *model, opened_source *opened, sard_error *error) {
    /* A probe and overrides change the graph as the ONNX file gives it. */
    bool wants_prepared = !opened->options.probe && !opened->options.overrides;
    sard_error reason = {0};
    if (wants_prepared)
        TRY(restore(model, opened, &reason, error));
    if (model->prepared) {
        file_keep_only_mapping(opened->engine->source);
        model->engine = opened->engine;
        opened->engine = NULL;
        return SARD_OK;
    }
    TRY(source_reach_onnx(opened, error));
    TRY(model_prepare(model, &opened->onnx, &opened->options, error));
    if (reason.message[0])
        log_message(SARD_LOG_WARNING, "preparing the model again: %s %s%s", opened->engine->title,
                    reason.message,
                    engine_can_store(model) ? ". Build it again here to open it faster" : "");
    return SARD_OK;
}
