/* Prints docs/operators.md from the operators' definitions. */
#include "ops/core/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Larger sets come first, and each type is named once. */
static const struct {
    const char *name;
    type_set types;
} groups[] = {
    {"any tensor", TYPES_ALL}, {"float", TYPES_FLOAT},       {"integer", TYPES_INTEGER},
    {"signed", TYPES_SIGNED},  {"unsigned", TYPES_UNSIGNED}, {"float8", TYPES_FLOAT8},
    {"packed", TYPES_PACKED},  {"complex", TYPES_COMPLEX},   {"sequence", KIND_SEQUENCE},
    {"map", KIND_MAP},         {"optional", KIND_NONE},
};

static type_set first_types(const op_definition *op) {
    type_set rule = op->input_types[0];
    return rule & LIKE(0) ? op->input_types[rule & ~LIKE(0)] : rule;
}

static void print_types(const op_definition *op) {
    type_set left = first_types(op);
    const char *gap = "";
    if (!left)
        printf("%s", op->inputs.most ? "as the operators that it expands into" : "none");
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if ((left & groups[i].types) == groups[i].types) {
            printf("%s%s", gap, groups[i].name);
            left &= ~groups[i].types;
            gap = ", ";
        }
    }
    for (int type = 1; type < TYPE_COUNT; type++) {
        if (type_in((sard_type)type, left)) {
            printf("%s%s", gap, sard_type_name((sard_type)type));
            gap = ", ";
        }
    }
}

static const char *domain_of(const op_definition *op) {
    return op->domain ? op->domain : "ai.onnx";
}

static int compare_rows(const op_definition *a, const op_definition *b) {
    int order = strcmp(domain_of(a), domain_of(b));
    if (!order)
        order = !a->inputs.most - !b->inputs.most;
    return order ? order : (first_types(a) < first_types(b)) - (first_types(a) > first_types(b));
}

static int compare_operators(const void *left, const void *right) {
    const op_definition *a = *(const op_definition *const *)left;
    const op_definition *b = *(const op_definition *const *)right;
    int order = compare_rows(a, b);
    return order ? order : strcmp(a->name, b->name);
}

int main(void) {
    const op_definition *sorted[] = {
#define OPERATOR(name) &op_##name,
#include "ops/list.h"
#undef OPERATOR
    };
    qsort(sorted, COUNT_OF(sorted), sizeof *sorted, compare_operators);
    printf(
        "# Operators\n\n"
        "`make docs` writes this page from the records in `src/ops/`. Each of the %zu operators "
        "runs in every\nversion, from the opset in brackets (else 1) to opset %d of `ai.onnx`. "
        "Constant is read as an\ninitializer. [onnx.md](onnx.md) says what is left out, and how "
        "Sard reads the specification.\n\n"
        "Rows go by the types of the first input. \"float\" is float16, bfloat16, float32 and "
        "float64;\n\"integer\", \"signed\" and \"unsigned\" are 8 to 64 bits wide; \"packed\" is "
        "the 4-bit and 2-bit types.\n",
        COUNT_OF(sorted), OPSET_NEWEST);
    for (size_t i = 0; i < COUNT_OF(sorted); i++) {
        const op_definition *op = sorted[i];
        if (i == 0 || strcmp(domain_of(sorted[i - 1]), domain_of(op)) != 0)
            printf("\n## %s\n\n| First input | Operators |\n|---|---|\n", domain_of(op));
        if (i == 0 || compare_rows(sorted[i - 1], op) != 0) {
            printf("| ");
            print_types(op);
            printf(" | ");
        }
        printf("%s", op->name);
        if (op->since > 1)
            printf(" (%d)", op->since);
        printf(i + 1 < COUNT_OF(sorted) && compare_rows(op, sorted[i + 1]) == 0 ? ", " : " |\n");
    }
    return fflush(stdout) != 0;
}
