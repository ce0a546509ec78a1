/* Checksums, crafted engines, and building and opening when memory runs out. */
#include "engine/checksum.h"
#include "engine/container.h"
#include "onnx/export.h"
#include "onnx/import.h"
#include "ops/core/resolve.h"
#include "testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const sard_source digits = {"examples/demo/digits.onnx"};
static const sard_source version_1 = {"tests/engine/version1.sard"};
static char folder[PATH_BYTES];
static char engine_path[PATH_BYTES + 16], onnx_path[PATH_BYTES + 16], data_path[PATH_BYTES + 16];
static sard_options *on_cpu;

static int set_up(void **state) {
    (void)state;
    if (!test_folder_create(folder) || sard_options_create(&on_cpu, NULL) != SARD_OK)
        return -1;
    snprintf(engine_path, sizeof engine_path, "%s/model.sard", folder);
    snprintf(onnx_path, sizeof onnx_path, "%s/model.onnx", folder);
    snprintf(data_path, sizeof data_path, "%s/model.onnx.data", folder);
    return sard_options_set(on_cpu, "provider", "cpu", NULL) ||
           sard_options_set(on_cpu, "memory_limit", "16MB", NULL);
}

/* Fails if a build has left any other file. */
static int tear_down(void **state) {
    (void)state;
    sard_options_release(on_cpu);
    path_remove(engine_path);
    path_remove(onnx_path);
    path_remove(data_path);
    return !test_folder_remove(folder);
}

static void the_checksum_is_as_specified(void **state) {
    (void)state;
    assert_int_equal(crc32c_portable(0, "123456789", 9), 0xe3069283);
    size_t most = 41 * CHECKSUM_BLOCK + 5;
    unsigned char *bytes = malloc(most + 1);
    for (size_t i = 0; i <= most; i++)
        bytes[i] = (unsigned char)(i * 2654435761U >> 13);
    size_t sizes[] = {0, 1, CHECKSUM_BLOCK, 8 * CHECKSUM_BLOCK - 1, 8 * CHECKSUM_BLOCK, most};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint32_t expected = 0;
        for (size_t start = 0; start < sizes[i]; start += CHECKSUM_BLOCK) {
            size_t size = (size_t)min_i64((int64_t)(sizes[i] - start), CHECKSUM_BLOCK);
            uint32_t block = crc32c_portable(0, bytes + 1 + start, size);
            expected = crc32c_portable(expected, &block, sizeof block);
        }
        assert_int_equal(checksum(bytes + 1, sizes[i], &(thread_pool){.threads = 3}), expected);
    }
    free(bytes);
}

/* Runs the model on ones, with 1 for each size that varies, and gives its first number. */
static sard_status run_once(sard_model *model, double *first) {
    sard_context *context = NULL;
    sard_tensor *input = NULL, *output = NULL;
    const sard_port *port = sard_model_input(model, 0);
    int64_t shape[MAX_RANK], strides[MAX_RANK] = {0}, one = 0;
    if (!port || port->rank < 0)
        return SARD_INVALID_MODEL;
    for (int axis = 0; axis < port->rank; axis++)
        shape[axis] = port->shape[axis] < 0 ? 1 : port->shape[axis];
    memcpy(&one, &(float){1}, sizeof(float));
    sard_status status = sard_context_create(model, &context, NULL);
    if (status == SARD_OK)
        status = sard_tensor_wrap(SARD_FLOAT32, port->rank, shape, strides, &one, &input, NULL);
    if (status == SARD_OK)
        status = sard_run(context, (const sard_tensor *[]){input}, 1, &output, 1, NULL);
    if (status == SARD_OK && output->type == SARD_FLOAT32 && tensor_count(output) > 0)
        *first = *(float *)output->data;
    sard_tensor_release(output);
    sard_tensor_release(input);
    sard_context_release(context);
    return status;
}

static sard_status load_and_run(const sard_source *source, double *first) {
    sard_model *model = NULL;
    sard_status status = sard_model_load(source, on_cpu, &model, NULL);
    if (status == SARD_OK)
        status = run_once(model, first);
    sard_model_release(model);
    return status;
}

static void seal(unsigned char *bytes, section *changed) {
    thread_pool alone = {.threads = 1};
    container_header *header = (container_header *)bytes;
    changed->checksum = checksum(bytes + changed->offset, changed->size, &alone);
    header->table_checksum =
        checksum(bytes + header->table_offset, header->section_count * sizeof(section), &alone);
    header->header_checksum = checksum(header, offsetof(container_header, header_checksum), &alone);
}

static void count_message(void *user, sard_log_level level, const char *message) {
    (void)level;
    *(size_t *)user += strstr(message, "preparing the model again") != NULL;
}

/* Gives each word of the graphs other values, under checksums that match. */
static void a_crafted_engine_runs_or_fails(void **state) {
    (void)state;
    sard_error error;
    file *built;
    assert_ok(sard_build(&digits, on_cpu, engine_path, &error));
    assert_ok(file_open(engine_path, &built, &error));
    sard_source crafted = {.data = malloc(built->size), .size = built->size};
    unsigned char *bytes = (unsigned char *)crafted.data;
    assert_ok(file_read((file_range){built, 0, built->size}, bytes, &error));
    file_close(built);
    section *graphs = (section *)(bytes + ((container_header *)bytes)->table_offset);
    while (memcmp(graphs->kind, SECTION_GRAPHS, sizeof graphs->kind) != 0)
        graphs++;
    size_t blocks = memory_live_blocks(), rejected = 0, tries = 0;
    sard_set_log(count_message, &rejected, SARD_LOG_WARNING);
    int64_t *words = (int64_t *)(bytes + graphs->offset);
    for (size_t i = 0; i < graphs->size / sizeof *words; i++) {
        int64_t original = words[i], others[] = {original ^ 1, original + 64, 0, -1, 3, INT64_MAX};
        for (size_t k = 0; k < COUNT_OF(others); k++, tries++) {
            words[i] = others[k];
            seal(bytes, graphs);
            load_and_run(&crafted, &(double){0});
        }
        words[i] = original;
    }
    sard_set_log(NULL, NULL, SARD_LOG_WARNING);
    assert_in_range(rejected, tries / 4, tries - tries / 8);
    assert_int_equal(memory_live_blocks(), blocks);
    free(bytes);
}

static sard_status build_engine(void) {
    return sard_build(&version_1, on_cpu, engine_path, NULL);
}

static sard_status build_onnx(void) {
    return sard_build(&version_1, on_cpu, onnx_path, NULL);
}

static sard_status open_engine(void) {
    return load_and_run(&(sard_source){engine_path}, &(double){0});
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    sard_status (*const actions[])(void) = {build_engine, build_onnx, open_engine};
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        size_t blocks = memory_live_blocks();
        bool is_past_the_last = false;
        for (int64_t successes = 0; !is_past_the_last; successes++) {
            memory_fail_after(successes);
            sard_status status = actions[i]();
            is_past_the_last = memory_fail_after(-1);
            assert_true(status == SARD_OK || (status == SARD_OUT_OF_MEMORY && !is_past_the_last));
            assert_int_equal(memory_live_blocks(), blocks);
        }
    }
}

static void weights_past_the_limit_become_external_data(void **state) {
    (void)state;
    sard_error error;
    module *unit;
    onnx_temp_files temp_files;
    assert_ok(onnx_import(&digits, NULL, NULL, &unit, NULL, &error));
    assert_ok(graph_resolve(unit->main, &error));
    assert_ok(onnx_export(unit, NULL, onnx_path, 10000, &temp_files, &error));
    assert_in_range(temp_file_size(temp_files.files.head), 1, 10000);
    assert_ok(onnx_temp_files_publish(&temp_files, &error));
    onnx_temp_files_destroy(&temp_files);
    module_destroy(unit);
    double expected = 0, actual = 1;
    assert_int_equal(load_and_run(&digits, &expected), SARD_OK);
    assert_int_equal(load_and_run(&(sard_source){onnx_path}, &actual), SARD_OK);
    assert_true(actual == expected);
    assert_int_equal(path_examine(data_path).kind, PATH_FILE);
    path_remove(data_path);
    assert_int_equal(load_and_run(&(sard_source){onnx_path}, &actual), SARD_FILE_NOT_FOUND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checksum_is_as_specified),
        cmocka_unit_test(a_crafted_engine_runs_or_fails),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(weights_past_the_limit_become_external_data),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
