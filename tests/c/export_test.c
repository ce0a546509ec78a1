/* An export of two files that is killed, or fails, at each step that changes a folder. */
#include "onnx/export.h"
#include "onnx/import.h"
#include "ops/core/resolve.h"
#include "testing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FINISHED,
    STOPPED,
    BROKEN
};

static char folder[] = "/tmp/sard-export-test-XXXXXX";
static char onnx_path[64], data_path[64];

static int steps_left = -1;
static bool is_killed, lacks_hard_links;

/* The library is linked statically, so it calls the three functions below. */
static bool fails_here(void) {
    if (steps_left-- != 0)
        return false;
    if (is_killed)
        _exit(STOPPED);
    errno = EIO;
    return true;
}

int rename(const char *from, const char *to) {
    return fails_here() ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    if (lacks_hard_links && flags == 0) {
        errno = EPERM;
        return -1;
    }
    return fails_here() ? -1 : (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int unlink(const char *path) {
    return is_killed && fails_here() ? -1 : (int)syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

static int set_up(void **state) {
    (void)state;
    if (!mkdtemp(folder))
        return -1;
    snprintf(onnx_path, sizeof onnx_path, "%s/model.onnx", folder);
    snprintf(data_path, sizeof data_path, "%s/model.onnx.data", folder);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    unlink(onnx_path);
    unlink(data_path);
    return rmdir(folder);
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

static void assert_no_other_files(void) {
    DIR *listing = opendir(folder);
    assert_non_null(listing);
    int count = 0;
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    assert_int_equal(count, 4); /* with "." and ".." */
    assert_int_equal(access(data_path, F_OK), 0);
}

static int export_in_child(int version, int steps, bool kills) {
    pid_t child = fork();
    if (child == 0) {
        steps_left = steps;
        is_killed = kills;
        sard_status status = export_version(version);
        _exit(steps_left < 0 ? STOPPED : status == SARD_OK ? FINISHED : BROKEN);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) != BROKEN);
    return WEXITSTATUS(status);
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_export_leaves_one_whole_model),
        cmocka_unit_test(a_failed_export_leaves_one_whole_model),
        cmocka_unit_test(hard_links_are_not_needed),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
