/* What src/base/os promises on every system. */
#include "base/os/cache.h"
#include "base/os/lock.h"
#include "base/os/machine.h"
#include "base/os/output.h"
#include "base/os/temp_file.h"
#include "base/os/thread.h"
#include "base/text.h"
#include "testing.h"

#include <stdlib.h>
#include <string.h>

typedef struct path_text {
    char text[2 * PATH_BYTES];
} path_text;

static char folder[PATH_BYTES];

static path_text joined(const char *parent, const char *name) {
    path_text path;
    assert_in_range(snprintf(path.text, sizeof path.text, "%s/%s", parent, name), 1, PATH_BYTES);
    return path;
}

static int set_up(void **state) {
    (void)state;
    return !test_folder_create(folder);
}

/* Fails if a test has left a file. */
static int tear_down(void **state) {
    (void)state;
    return !test_folder_remove(folder);
}

static void publish(const char *path, const char *contents) {
    sard_error error;
    temp_file *out;
    assert_ok(temp_file_create(path, &out, &error));
    assert_ok(temp_file_append(out, contents, strlen(contents), &error));
    assert_ok(temp_file_publish(out, &error));
    temp_file_destroy(out);
}

static void assert_reads(const file *opened, const char *contents) {
    sard_error error;
    char seen[64] = "";
    assert_int_equal(opened->size, strlen(contents));
    assert_ok(file_read((file_range){.source = opened, .size = opened->size}, seen, &error));
    assert_string_equal(seen, contents);
}

static void assert_holds(const char *path, const char *contents) {
    sard_error error;
    file *opened;
    assert_ok(file_open(path, &opened, &error));
    assert_reads(opened, contents);
    file_close(opened);
}

static void a_path_may_be_long_and_in_any_script(void **state) {
    (void)state;
    enum {
        DEPTH = 12
    };
    static path_text places[DEPTH + 1];
    places[0] = joined(folder, ".");
    for (int i = 1; i <= DEPTH; i++)
        places[i] = joined(places[i - 1].text, "a folder with a rather long name \u0416\U0001F600");
    assert_true(path_create_folder(places[DEPTH].text));
    path_text path = joined(places[DEPTH].text, "mod\u00e8le.onnx");
    publish(path.text, "first");
    publish(path.text, "second");
    assert_holds(path.text, "second");

    char real[PATH_BYTES];
    assert_true(path_resolve(path.text, real));
    assert_true(strlen(real) > 400 && !strchr(real, '\\'));
    assert_string_equal(path_name(real), "mod\u00e8le.onnx");
    assert_true(path_facts_same_file(path_examine(real), path_examine(path.text)));
    FILE *stream = fopen(real, "rb");
    assert_true(stream && path_facts_same_file(path_examine_stream(stream), path_examine(real)));
    fclose(stream);

    folder_listing listing;
    assert_true(folder_list(places[DEPTH].text, order_by_bytes, &listing));
    assert_int_equal(listing.count, 1);
    assert_string_equal(listing.names[0], "mod\u00e8le.onnx");
    folder_listing_free(&listing);
    path_remove(path.text);
    for (int i = DEPTH; i > 0; i--)
        assert_true(test_folder_remove(places[i].text));
}

static void readers_keep_a_file_that_is_replaced(void **state) {
    (void)state;
    sard_error error;
    path_text path = joined(folder, "model.sard");
    file *opened, *mapped;
    publish(path.text, "mapped");
    assert_ok(file_open(path.text, &mapped, &error));
    file_allow_mapping(mapped, true);
    assert_ok(file_map(mapped, &error));
    file_keep_only_mapping(mapped);
    publish(path.text, "opened");
    assert_ok(file_open(path.text, &opened, &error));
    assert_true(file_is_unchanged(path.text, &opened->stamp));
    publish(path.text, "latest");

    assert_holds(path.text, "latest");
    assert_memory_equal(mapped->bytes, "mapped", 6);
    assert_reads(opened, "opened");
    assert_false(file_is_unchanged(path.text, &opened->stamp));
    file_close(opened);
    file_close(mapped);
    path_remove(path.text);
}

static void a_writer_leaves_the_file_of_another_alone(void **state) {
    (void)state;
    sard_error error;
    path_text path = joined(folder, "model.sard");
    temp_file *slow;
    assert_ok(temp_file_create(path.text, &slow, &error));
    assert_ok(temp_file_append(slow, "slow", 4, &error));
    publish(path.text, "quick");
    assert_holds(path.text, "quick");
    assert_ok(temp_file_publish(slow, &error));
    assert_holds(path.text, "slow");
    temp_file_destroy(slow);
    path_remove(path.text);
}

static void what_is_not_a_file_is_named(void **state) {
    (void)state;
    sard_error error;
    file *opened;
    temp_file *out;
    assert_int_equal(file_open(folder, &opened, &error), SARD_INVALID_FILE);
    assert_non_null(strstr(error.message, "is a folder"));
    assert_int_equal(temp_file_create(folder, &out, &error), SARD_IO_ERROR);
    assert_non_null(strstr(error.message, "is a folder"));
    assert_int_equal(file_open(joined(folder, "no/file").text, &opened, NULL), SARD_FILE_NOT_FOUND);
    assert_int_equal(temp_file_create(joined(folder, "no/file").text, &out, &error), SARD_IO_ERROR);
    assert_non_null(strstr(error.message, "No such file or directory"));
}

static void the_cache_follows_its_variable(void **state) {
    (void)state;
    size_t size;
    test_set_variable("XDG_CACHE_HOME", folder);
    assert_string_equal(environment_text("XDG_CACHE_HOME"), folder);
    cache_write("entry", "contents", 8);
    void *contents = cache_read("entry", &size);
    assert_true(contents && size == 8 && memcmp(contents, "contents", 8) == 0);
    memory_free(contents);
    path_remove(joined(folder, "sard/entry").text);
    assert_true(test_folder_remove(joined(folder, "sard").text));
    test_set_variable("XDG_CACHE_HOME", "");
    assert_null(environment_text("XDG_CACHE_HOME"));
}

static void names_are_ordered_and_matched(void **state) {
    (void)state;
    const char *names[] = {"",    "0", "00",  "01",  "1",     "1a",     "2.png", "010.png",
                           "10z", "a", "a2b", "a10", "a10.2", "a10.11", "b",     "\u00e9"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        for (size_t j = 0; j < COUNT_OF(names); j++) {
            int order = order_naturally(&names[i], &names[j]);
            assert_true((order < 0) == (i < j) && (order > 0) == (i > j));
        }
    assert_true(name_matches("input_[0-9]*.pb", "input_12.pb.pb") && name_matches("*id", "id"));
    assert_true(name_matches("freq*", "frequency") && name_matches("*", ""));
    assert_false(name_matches("input_[0-9]*.pb", "input_x.pb") || name_matches("a[0-9]", "a"));
    assert_false(name_matches("*id", "idle") || name_matches("no", "n") || name_matches("", "n"));
}

static ptrdiff_t append_to_text(void *out, const char *data, size_t size) {
    text_append(out, data, size);
    return (ptrdiff_t)size;
}

static ptrdiff_t refuse(void *user, const char *data, size_t size) {
    (void)user, (void)data, (void)size;
    return 0;
}

static void streams_write_to_memory_and_to_functions(void **state) {
    (void)state;
    static char large[200000];
    memset(large, 'x', sizeof large - 1);
    text passed = {0}, expected = {0};
    char *kept;
    size_t size;
    FILE *streams[] = {open_memstream(&kept, &size), output_open_function(append_to_text, &passed)};
    for (int length = 0; length < (int)sizeof large; length = 2 * length + 1) {
        text_format(&expected, "%.*s %g\n!%.*s", length, large, length / 8.0, length, large);
        for (size_t i = 0; i < COUNT_OF(streams); i++) {
            fprintf(streams[i], "%.*s %g", length, large, length / 8.0);
            fputc('\n', streams[i]);
            fputs("!", streams[i]);
            fwrite(large, 1, (size_t)length, streams[i]);
        }
    }
    assert_int_equal(ftell(streams[0]), expected.length);
    assert_true(fclose(streams[0]) == 0 && fclose(streams[1]) == 0);
    assert_true(size == expected.length && strcmp(kept, expected.data) == 0);
    assert_true(passed.length == size && strcmp(passed.data, expected.data) == 0);
    free(kept);
    memory_free(passed.data);
    memory_free(expected.data);

    FILE *full = output_open_function(refuse, NULL);
    fputs("lost", full);
    fflush(full);
    assert_true(ferror(full));
    fclose(full);
}

static void texts_are_searched_as_by_gnu(void **state) {
    (void)state;
    char line[] = "aab,Chan,", *rest = line, *copy = strndup(line, 3);
    assert_string_equal(copy, "aab");
    free(copy);
    assert_true(memmem(line, 3, "ab", 2) == line + 1 && !memmem(line, 3, "b,", 2));
    assert_true(memrchr(line, 'a', 4) == line + 1 && !memrchr(line, ',', 3));
    assert_true(strcasestr(line, "chAn") == line + 4 && !strcasestr(line, "chant"));
    assert_string_equal(strsep(&rest, ","), "aab");
    assert_string_equal(strsep(&rest, ","), "Chan");
    assert_string_equal(strsep(&rest, ","), "");
    assert_null(strsep(&rest, ","));
}

static void *fill_the_stack(void *sum) {
    volatile char local[THREAD_STACK_BYTES / 2];
    for (size_t i = sizeof local; i > 0; i -= 1024) {
        local[i - 1] = 1;
        *(size_t *)sum += (size_t)local[i - 1];
    }
    return NULL;
}

static void a_thread_has_a_large_stack(void **state) {
    (void)state;
    thread_handle started;
    size_t sum = 0;
    assert_int_equal(thread_create(&started, fill_the_stack, &sum), 0);
    thread_join(started);
    assert_int_equal(sum, THREAD_STACK_BYTES / 2 / 1024);
}

static void a_wait_ends_no_sooner_than_its_deadline(void **state) {
    (void)state;
    mutex lock = MUTEX_INITIALIZER;
    condition_variable never;
    condition_init(&never);
    int64_t deadline = clock_nanoseconds() + 2500000;
    mutex_lock(&lock);
    while (condition_wait_until(&never, &lock, deadline)) {
    }
    mutex_unlock(&lock);
    assert_true(clock_nanoseconds() >= deadline);
    condition_destroy(&never);
}

int main(void) {
    const struct CMUnitTest tests[] = {
#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
        IN_A_FOLDER(a_path_may_be_long_and_in_any_script),
        IN_A_FOLDER(readers_keep_a_file_that_is_replaced),
        IN_A_FOLDER(a_writer_leaves_the_file_of_another_alone),
        IN_A_FOLDER(what_is_not_a_file_is_named),
        IN_A_FOLDER(the_cache_follows_its_variable),
        cmocka_unit_test(names_are_ordered_and_matched),
        cmocka_unit_test(streams_write_to_memory_and_to_functions),
        cmocka_unit_test(texts_are_searched_as_by_gnu),
        cmocka_unit_test(a_thread_has_a_large_stack),
        cmocka_unit_test(a_wait_ends_no_sooner_than_its_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
