/* What only Windows has: its names, its locks on files, its loader and its exceptions. */
#include "base/os/windows/win32.h"

#include "base/os/exception.h"
#include "base/os/library.h"
#include "base/os/temp_file.h"
#include "base/text.h"

#include "../testing.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

static void devices_streams_and_trimmed_names_are_not_ordinary(void **state) {
    (void)state;
    const char *const odd[] = {
        "C:",       "C:weights", "weights:stream", "NUL", "con", "nul.bin",  "Aux .tar.gz", "COM1",
        "lpt9.bin", "CONIN$",    "com\u00b2",      ".. ", "...", "weights.", "weights "};
    const char *const ordinary[] = {".",   "weights.bin", ".hidden", "console", "null.bin",
                                    "COM", "COM10",       "a.nul",   "a b"};
    for (size_t i = 0; i < COUNT_OF(odd); i++)
        if (name_is_ordinary(odd[i], strlen(odd[i])))
            fail_msg("%s", odd[i]);
    for (size_t i = 0; i < COUNT_OF(ordinary); i++)
        if (!name_is_ordinary(ordinary[i], strlen(ordinary[i])))
            fail_msg("%s", ordinary[i]);
}

static void a_name_follows_either_slash_or_a_drive(void **state) {
    (void)state;
    assert_string_equal(path_name("a/b\\c"), "c");
    assert_string_equal(path_name("a\\b/c"), "c");
    assert_string_equal(path_name("C:c"), "c");
    assert_string_equal(path_separator_after("C:"), "");
    assert_string_equal(path_separator_after("a\\"), "");
    assert_int_equal(path_examine("NUL").kind, PATH_SPECIAL);
}

/* No call here opens the path, so no server is asked. */
static void a_long_path_gets_the_prefix_of_its_kind(void **state) {
    (void)state;
    const struct {
        const char *given, *back;
        const wchar_t *prefix;
    } kinds[] = {{"C:\\a\\..", "C:", L"\\\\?\\C:\\0"},
                 {"//server/share", "//server/share", L"\\\\?\\UNC\\server\\share\\0"},
                 {"\\\\?\\C:\\a", "C:/a", L"\\\\?\\C:\\a\\0"}};
    char path[2 * PATH_BYTES], expected[PATH_BYTES], back[PATH_BYTES];
    wide_text wide;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        snprintf(path, sizeof path, "%s/%0200d/%0200d", kinds[i].given, 1, 2);
        snprintf(expected, sizeof expected, "%s/%0200d/%0200d", kinds[i].back, 1, 2);
        assert_true(path_widen(path, &wide));
        assert_int_equal(wcsncmp(wide.text, kinds[i].prefix, wcslen(kinds[i].prefix)), 0);
        assert_true(path_narrow(wide.text, back, sizeof back));
        assert_string_equal(back, expected);
    }
    snprintf(path, sizeof path, "%05000d", 1);
    assert_false(path_widen(path, &wide));
    assert_false(path_widen("caf\xe9", &wide));
}

static void a_file_that_another_program_holds_is_left_as_it_is(void **state) {
    (void)state;
    sard_error error;
    char path[PATH_BYTES];
    assert_true(path_create_temporary(path));
    file_handle other = win32_open(path, GENERIC_WRITE, FILE_SHARE_READ, OPEN_EXISTING, 0);
    file *opened;
    assert_int_equal(file_open(path, &opened, &error), SARD_IO_ERROR);
    assert_non_null(strstr(error.message, "Another program is using it"));

    temp_file *out;
    assert_ok(temp_file_create(path, &out, &error));
    assert_ok(temp_file_append(out, "new", 3, &error));
    assert_int_equal(temp_file_publish(out, &error), SARD_IO_ERROR);
    assert_non_null(strstr(error.message, "Another program is using it"));
    temp_file_destroy(out);
    disk_close(other);

    assert_ok(file_open(path, &opened, &error));
    assert_int_equal(opened->size, 0);
    assert_int_equal(win32_open(path, GENERIC_WRITE, SHARE_ALL, OPEN_EXISTING, 0), -1);
    file_close(opened);
    path_remove(path);
}

static void numbers_ignore_the_locale(void **state) {
    (void)state;
    char written[16];
    assert_non_null(setlocale(LC_NUMERIC, "de-DE"));
    number_format(written, sizeof written, "%g", 1.5);
    assert_string_equal(written, "1.5");
    assert_true(number_parse("2.25", NULL) == 2.25);
    snprintf(written, sizeof written, "%g", 1.5);
    assert_string_equal(written, "1,5");
    setlocale(LC_NUMERIC, "C");
}

void throw_something(int64_t kind);

static void throw_from_mingw(void *kind) {
    throw_something(*(int64_t *)kind);
}

static void exceptions_of_both_runtimes_are_caught(void **state) {
    (void)state;
    sard_error error;
    assert_true(call_catching(free, NULL, &error));
    assert_false(call_catching(throw_from_mingw, &(int64_t){0}, &error));
    assert_string_equal(error.message, "it has thrown");
    assert_false(call_catching(throw_from_mingw, &(int64_t){2}, &error));
    assert_string_equal(error.message, "an exception of the type 'i' was thrown");

    /* This function of Microsoft's throws a std::length_error with the text. */
    void (*throw_length_error)(void *text);
    const char *missing;
    assert_ok(library_open((const char *[]){"msvcp140.dll", NULL},
                           (const char *[]){"?_Xlength_error@std@@YAXPEBD@Z", NULL},
                           (void *)&throw_length_error, &missing, &error));
    assert_null(missing);
    for (int round = 0; round < 2; round++) {
        assert_false(call_catching(throw_length_error, "it is too long", &error));
        assert_string_equal(error.message, "it is too long");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(devices_streams_and_trimmed_names_are_not_ordinary),
        cmocka_unit_test(a_name_follows_either_slash_or_a_drive),
        cmocka_unit_test(a_long_path_gets_the_prefix_of_its_kind),
        cmocka_unit_test(a_file_that_another_program_holds_is_left_as_it_is),
        cmocka_unit_test(numbers_ignore_the_locale),
        cmocka_unit_test(exceptions_of_both_runtimes_are_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
