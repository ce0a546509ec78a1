/* An export of two files that is killed, or fails, at each step that changes a folder. This
 * program has its own copy of temp_file.c, which calls the checked_ functions for those steps. */
#include "base/os/common/disk.h"
#include "base/os/machine.h"
#include "onnx/export.h"
#include "onnx/import.h"
#include "ops/core/resolve.h"
#include "testing.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FINISHED,
    STOPPED,
    BROKEN
};

static char folder[PATH_BYTES], onnx_path[PATH_BYTES + 16], data_path[PATH_BYTES + 16];

static int steps_left = -1;
static bool is_killed, lacks_hard_links;

static bool fails_here(void) {
    if (steps_left-- != 0)
        return false;
    if (is_killed)
        _Exit(STOPPED);
    errno = EIO;
    return true;
}

bool checked_keep(file_handle *created, const char *path) {
    return !fails_here() && disk_keep(created, path);
}

bool checked_name(file_handle unnamed, const char *path) {
    return !fails_here() && disk_name(unnamed, path);
}

bool checked_replace(const char *from, const char *to) {
    return !fails_here() && disk_replace(from, to);
}

bool checked_link(const char *from, const char *to) {
    errno = EPERM;
    return !lacks_hard_links && !fails_here() && disk_link(from, to);
}

void checked_remove(const char *path) {
    if (is_killed)
        fails_here();
    disk_remove(path);
}

static void name_files(const char *place) {
    snprintf(onnx_path, sizeof onnx_path, "%s/model.onnx", place);
    snprintf(data_path, sizeof data_path, "%s/model.onnx.data", place);
}

static int set_up(void **state) {
    (void)state;
    if (!test_folder_create(folder))
        return -1;
    name_files(folder);
    test_set_variable("EXPORT_FOLDER", folder);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    path_remove(onnx_path);
    path_remove(data_path);
    return !test_folder_remove(folder);
}

static bool is_large_float(const value *v) {
    return v->is_constant && v->facts.type == SARD_FLOAT32 && tensor_bytes(&v->facts) >= 1024;
}

/* The demonstration's model, with `version` in its graph and in each of its large weights. */
static sard_status export_version(int version) {
    module *unit;
    onnx_temp_files temp_files = {0};
    TRY(onnx_import(&(sard_source){.path = "examples/demo/digits.onnx"}, NULL, NULL, &unit, NULL,
                    NULL));
    unit->model_version = version;
    sard_status status = graph_resolve(unit->main, NULL);
    for (value *v = unit->main->values; v && status == SARD_OK; v = v->next_in_graph) {
        if (!is_large_float(v) || (status = value_load(unit, v, NULL)) != SARD_OK)
            continue;
        v->stored = (file_range){0};
        *(float *)v->facts.data = (float)version;
    }
    if (status == SARD_OK)
        status = onnx_export(unit, NULL, onnx_path, 10000, &temp_files, NULL);
    if (status == SARD_OK)
        status = onnx_temp_files_publish(&temp_files, NULL);
    onnx_temp_files_destroy(&temp_files);
    module_destroy(unit);
    return status;
}

/* Asserts that the graph and the weights are of one version. */
static int saved_version(void) {
    sard_error error;
    module *unit;
    assert_ok(onnx_import(&(sard_source){.path = onnx_path}, NULL, NULL, &unit, NULL, &error));
    int version = (int)unit->model_version, weights = 0;
    for (value *v = unit->main->values; v; v = v->next_in_graph) {
        if (!is_large_float(v))
            continue;
        assert_ok(value_load(unit, v, &error));
        assert_int_equal((int)*(float *)v->facts.data, version);
        weights++;
    }
    assert_true(weights > 0);
    module_destroy(unit);
    return version;
}

static void count_file(void *count, const char *name) {
    *(int *)count += strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static void assert_no_other_files(void) {
    int count = 0;
    assert_true(disk_list(folder, count_file, &count));
    assert_int_equal(count, 2);
    assert_int_equal(path_examine(data_path).kind, PATH_FILE);
}

static int child_main(const char *orders) {
    int version, kills, lacks_links;
    if (sscanf(orders, "%d %d %d %d", &version, &steps_left, &kills, &lacks_links) != 4)
        return BROKEN;
    is_killed = kills;
    lacks_hard_links = lacks_links;
    name_files(environment_text("EXPORT_FOLDER"));
    sard_status status = export_version(version);
    return steps_left < 0 ? STOPPED : status == SARD_OK ? FINISHED : BROKEN;
}

static int export_in_child(int version, int steps, bool kills) {
    char orders[64];
    snprintf(orders, sizeof orders, "%d %d %d %d", version, steps, kills, lacks_hard_links);
    int outcome = test_run_child(child_main, orders);
    assert_in_range(outcome, FINISHED, STOPPED);
    return outcome;
}

static void stop_at_each_step(bool kills) {
    int outcome = STOPPED, steps = 0;
    for (; outcome == STOPPED; steps++) {
        assert_int_equal(export_version(1), SARD_OK);
        assert_int_equal(saved_version(), 1);
        assert_no_other_files();
        outcome = export_in_child(2, steps, kills);
        assert_in_range(saved_version(), outcome == FINISHED ? 2 : 1, 2);
        /* The next writer may find the path in any of these states. */
        export_in_child(3, steps, kills);
        assert_in_range(saved_version(), 1, 3);
    }
    assert_true(steps > 4);
    assert_no_other_files();
}

static void a_killed_export_leaves_one_whole_model(void **state) {
    (void)state;
    stop_at_each_step(true);
}

static void a_failed_export_leaves_one_whole_model(void **state) {
    (void)state;
    stop_at_each_step(false);
}

static void hard_links_are_not_needed(void **state) {
    (void)state;
    lacks_hard_links = true;
    stop_at_each_step(true);
    lacks_hard_links = false;
}

int main(int argc, char **argv) {
    if (argc == 2)
        return child_main(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_export_leaves_one_whole_model),
        cmocka_unit_test(a_failed_export_leaves_one_whole_model),
        cmocka_unit_test(hard_links_are_not_needed),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
