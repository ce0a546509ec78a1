#include "inspect/model_text.h"

#include "frontend/console.h"
#include "frontend/json_document.h"

#include <string.h>

typedef struct list_text {
    char text[256];
} list_text;

/* Joins strings and integers; anything else is "?". */
static list_text join(const json_t *list, const char *separator) {
    list_text result = {""};
    size_t used = 0;
    for (size_t i = 0; i < json_array_size(list) && used < sizeof result.text; i++) {
        const json_t *item = json_array_get(list, i);
        char number[24] = "?";
        if (json_is_integer(item))
            snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%s",
                                 i > 0 ? separator : "",
                                 json_is_string(item) ? json_string_value(item) : number);
    }
    return result;
}

enum {
    LONGEST_SHOWN = 100
};

typedef struct shown_text {
    char text[LONGEST_SHOWN * sizeof "\\x00"];
} shown_text;

/* The start of a text, with each NUL spelled as console_line spells other control characters. */
static shown_text show_bytes(const char *data, size_t length) {
    shown_text result = {""};
    char *end = result.text;
    for (size_t i = 0; i < length && i < LONGEST_SHOWN; i++)
        end = stpcpy(end, data[i] != '\0' ? (char[]){data[i], '\0'} : "\\x00");
    if (length > LONGEST_SHOWN)
        stpcpy(end, "...");
    return result;
}

static shown_text show_string(const json_t *string) {
    return show_bytes(json_string_value(string), json_string_length(string));
}

static int column_width(const json_t *rows, const char *key) {
    int width = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = console_widen(width, member_text(json_array_get(rows, i), key));
    return width;
}

static void print_summary(const char *path, const json_t *report) {
    console_line(stdout, "%s", path);
    console_line(stdout, "  Size        %s (weights %s)",
                 console_size(member_number(report, "file_bytes")).text,
                 console_size(member_number(report, "weight_bytes")).text);
    const json_t *engine = json_object_get(report, "engine");
    if (engine)
        console_line(
            stdout, "  Engine      format %.0f, prepared for %s", member_number(engine, "format"),
            *member_text(engine, "prepared_for") ? member_text(engine, "prepared_for") : "nothing");
    const json_t *producer = json_object_get(report, "producer_name");
    if (json_string_length(producer) > 0)
        console_line(stdout, "  Producer    %s %s", show_string(producer).text,
                     show_string(json_object_get(report, "producer_version")).text);
    console_line(stdout, "  IR version  %.0f", member_number(report, "ir_version"));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(report, "opsets"), key, value) {
        console_line(stdout, "  Opset       %s %.0f", *key != '\0' ? key : "ai.onnx",
                     json_number_value(value));
    }
    json_object_foreach(json_object_get(report, "metadata"), key, value) {
        size_t key_length = json_object_iter_key_len(json_object_key_to_iter(key));
        console_line(stdout, "  Metadata    %s: %s", show_bytes(key, key_length).text,
                     show_string(value).text);
    }
}

static void print_ports(const char *heading, const json_t *ports) {
    int name_width = column_width(ports, "name");
    int type_width = column_width(ports, "type");
    printf("\n%s\n", heading);
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        const json_t *shape = json_object_get(port, "shape");
        console_line(stdout, "  %-*s  %-*s  [%s]", name_width, member_text(port, "name"),
                     type_width, member_text(port, "type"),
                     json_is_array(shape) ? join(shape, ", ").text : "...");
    }
}

static sard_status print_operators(const json_t *nodes, sard_error *error) {
    json_t *counts = json_object();
    int width = column_width(nodes, "operator");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *name = member_text(json_array_get(nodes, i), "operator");
        json_int_t count = json_integer_value(json_object_get(counts, name));
        if (json_object_set_new(counts, name, json_integer(count + 1)) != 0) {
            json_decref(counts);
            return OUT_OF_MEMORY(error);
        }
    }
    printf("\nNodes (%zu)\n", json_array_size(nodes));
    const char *name = NULL;
    json_t *count = NULL;
    json_object_foreach(counts, name, count) {
        console_line(stdout, "  %-*s  %.0f", width, name, json_number_value(count));
    }
    json_decref(counts);
    return SARD_OK;
}

static void print_unsupported(const json_t *nodes) {
    if (json_array_size(nodes) == 0) {
        puts("\nEvery node is supported.");
        return;
    }
    printf("\nUnsupported nodes (%zu)\n", json_array_size(nodes));
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *domain = member_text(node, "domain");
        console_line(stdout, "  %s%s%s '%s': %s", domain, *domain != '\0' ? "." : "",
                     member_text(node, "operator"), member_text(node, "name"),
                     member_text(node, "reason"));
    }
}

static void print_steps(const json_t *report, const json_t *steps) {
    int operators_width = 0;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *operators = json_object_get(json_array_get(steps, i), "operators");
        operators_width = console_widen(operators_width, join(operators, "+").text);
    }
    int provider_width = column_width(steps, "provider");
    int kernel_width = column_width(steps, "kernel");
    putchar('\n');
    console_line(stdout, "Steps (%zu) on %s, %s", json_array_size(steps),
                 member_text(report, "provider"), member_text(report, "isa"));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        console_line(stdout, "  %4zu  %*s%-*s  %-*s  %-*s  %s", i + 1,
                     2 * (int)member_number(step, "depth"), "", provider_width,
                     member_text(step, "provider"), operators_width,
                     join(json_object_get(step, "operators"), "+").text, kernel_width,
                     member_text(step, "kernel"), member_text(step, "name"));
    }
}

sard_status model_text_print(const char *path, const json_t *report, sard_error *error) {
    print_summary(path, report);
    print_ports("Inputs", json_object_get(report, "inputs"));
    print_ports("Outputs", json_object_get(report, "outputs"));
    TRY(print_operators(json_object_get(report, "nodes"), error));
    print_unsupported(json_object_get(report, "unsupported"));
    if (json_object_get(report, "steps"))
        print_steps(report, json_object_get(report, "steps"));
    return SARD_OK;
}
