#include "graph/print.h"

/* Longer lists and tensors are not spelled out. */
#define MAX_PRINTED 8

static void print_graph(text *out, const graph *g, int indent);

static void print_number(text *out, int64_t index, double number) {
    char digits[32];
    number_format(digits, sizeof digits, "%g", number);
    text_format(out, "%s%s", index ? ", " : "", digits);
}

static void print_type(text *out, const tensor *facts) {
    static const char *const kinds[] = {"", "sequence of ", "map to ", "no "};
    text_format(out, "%s%s", kinds[facts->kind], sard_type_name(facts->type));
    if (facts->kind == SARD_KIND_TENSOR && facts->rank >= 0)
        text_format(out, "%s", SHAPE_OF(facts));
}

static void print_contents(text *out, const tensor *contents) {
    print_type(out, contents);
    if (!contents->data || tensor_count(contents) > MAX_PRINTED ||
        !type_in(contents->type, TYPES_REAL))
        return;
    text_format(out, "{");
    for (int64_t i = 0; i < tensor_count(contents); i++)
        print_number(out, i, element_float64(contents->type, contents->data, i));
    text_format(out, "}");
}

static void print_definitions(text *out, value *const *values, int count) {
    for (int i = 0; i < count; i++) {
        text_format(out, "%s%s: ", i ? ", " : "", values[i]->name);
        print_type(out, &values[i]->facts);
    }
}

static void print_inputs(text *out, const node *n) {
    for (int i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        text_format(out, "%s%s", i ? ", " : "",
                    i == n->input_count - n->capture_count ? "captures " : "");
        if (v && v->is_constant)
            print_contents(out, &v->facts);
        else
            text_format(out, "%s", v ? v->name : "_");
    }
}

static void print_attribute(text *out, const attribute *given, int indent) {
    tensor view = attribute_as_tensor(given);
    text_format(out, " %s=", given->name);
    if (given->kind == ATTRIBUTE_INT)
        text_format(out, "%" PRId64, given->integer);
    else if (given->kind == ATTRIBUTE_FLOAT)
        print_number(out, 0, given->real);
    else if (given->kind == ATTRIBUTE_STRING)
        text_json_string(out, given->string.data);
    else if (given->kind == ATTRIBUTE_GRAPH)
        print_graph(out, given->graph, indent);
    else
        print_contents(out, given->kind == ATTRIBUTE_TYPE ? given->contents : &view);
}

static void print_graph(text *out, const graph *g, int indent) {
    text_format(out, "graph(");
    print_definitions(out, g->inputs, g->input_count);
    text_format(out, ") {\n");
    for (const node *n = g->first; n; n = n->next) {
        text_format(out, "%*s", indent + 2, "");
        print_definitions(out, n->outputs, n->output_count);
        text_format(out, " = %s%s%s(", n->domain, *n->domain ? "." : "", n->op_type);
        print_inputs(out, n);
        text_format(out, ")");
        for (int i = 0; i < n->attribute_count; i++)
            print_attribute(out, &n->attributes[i], indent + 2);
        text_format(out, "\n");
    }
    text_format(out, "%*sreturn ", indent + 2, "");
    print_inputs(out, g->results);
    text_format(out, "\n%*s}", indent, "");
}

void graph_print(text *out, const graph *g) {
    print_graph(out, g, 0);
    text_format(out, "\n");
}
