#include "inspect/dot.h"

#include "frontend/failure.h"
#include "frontend/json_document.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Prints text inside a quoted label, where Graphviz also expands HTML entities. */
static void print_escaped(const char *text) {
    for (; *text != '\0'; text++) {
        if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else if (*text == '&')
            fputs("&amp;", stdout);
        else
            putchar((uint8_t)*text < ' ' ? ' ' : *text);
    }
}

static void print_vertex(size_t vertex, const char *title, const char *detail, const char *style) {
    printf("  v%zu [label=\"", vertex);
    print_escaped(title);
    fputs(*detail != '\0' ? "\\n" : "", stdout);
    print_escaped(detail);
    printf("\", %s];\n", style);
}

/* `producers` maps the name of each value to the vertex that makes it. */
static bool set_producer(json_t *producers, const char *value, size_t vertex) {
    return !value || *value == '\0' ||
           json_object_set_new(producers, value, json_integer((json_int_t)vertex)) == 0;
}

static void print_edge(const json_t *producers, const char *value, size_t vertex) {
    const json_t *producer = value ? json_object_get(producers, value) : NULL;
    if (producer)
        printf("  v%zu -> v%zu;\n", (size_t)json_integer_value(producer), vertex);
}

static bool is_unsupported(const json_t *report, const json_t *node) {
    const json_t *unsupported = json_object_get(report, "unsupported");
    for (size_t i = 0; i < json_array_size(unsupported); i++) {
        const json_t *entry = json_array_get(unsupported, i);
        if (strcmp(member_text(entry, "name"), member_text(node, "name")) == 0 &&
            strcmp(member_text(entry, "operator"), member_text(node, "operator")) == 0)
            return true;
    }
    return false;
}

static bool print_vertices(const json_t *report, json_t *producers) {
    const json_t *inputs = json_object_get(report, "inputs");
    const json_t *nodes = json_object_get(report, "nodes");
    bool is_complete = true;
    size_t vertex = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++, vertex++) {
        const json_t *node = json_array_get(nodes, i);
        print_vertex(vertex, member_text(node, "operator"), member_text(node, "name"),
                     is_unsupported(report, node) ? "shape=box, color=red" : "shape=box");
        const json_t *results = json_object_get(node, "outputs");
        for (size_t j = 0; j < json_array_size(results); j++)
            is_complete &=
                set_producer(producers, json_string_value(json_array_get(results, j)), vertex);
    }
    for (size_t i = 0; i < json_array_size(inputs); i++, vertex++) {
        const json_t *port = json_array_get(inputs, i);
        print_vertex(vertex, member_text(port, "name"), member_text(port, "type"), "shape=oval");
        is_complete &= set_producer(producers, member_text(port, "name"), vertex);
    }
    return is_complete;
}

static void print_edges(const json_t *report, const json_t *producers) {
    const json_t *nodes = json_object_get(report, "nodes");
    const json_t *outputs = json_object_get(report, "outputs");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *operands = json_object_get(json_array_get(nodes, i), "inputs");
        for (size_t j = 0; j < json_array_size(operands); j++)
            print_edge(producers, json_string_value(json_array_get(operands, j)), i);
    }
    size_t vertex = json_array_size(nodes) + json_array_size(json_object_get(report, "inputs"));
    for (size_t i = 0; i < json_array_size(outputs); i++, vertex++) {
        const json_t *port = json_array_get(outputs, i);
        print_vertex(vertex, member_text(port, "name"), member_text(port, "type"), "shape=oval");
        print_edge(producers, member_text(port, "name"), vertex);
    }
}

sard_status dot_print(const json_t *report, sard_error *error) {
    json_t *producers = json_object();
    puts("digraph model {");
    bool is_complete = print_vertices(report, producers);
    print_edges(report, producers);
    puts("}");
    json_decref(producers);
    return is_complete ? SARD_OK : OUT_OF_MEMORY(error);
}
