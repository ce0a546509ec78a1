/* Changes an ONNX model as a tree of protobuf fields, so that it stays well formed and is often
 * still valid. */
#ifndef FUZZ_MUTATOR_H
#define FUZZ_MUTATOR_H

#include "base/arena.h"
#include "exercise.h"
#include "onnx/fields.h"
#include "onnx/wire.h"

/* As LLVMFuzzerCustomMutator. */
size_t mutate_model(uint8_t *data, size_t size, size_t capacity, unsigned seed);

typedef enum message_kind {
    NO_MESSAGE,
    A_MODEL,
    AN_OPSET,
    A_FUNCTION,
    A_GRAPH,
    A_NODE,
    A_SETTING,
    A_TENSOR,
    A_SPARSE_TENSOR,
    A_PORT,
    A_TYPE,
    A_TENSOR_TYPE,
    A_CONTAINER_TYPE,
    A_SHAPE,
    AN_AXIS
} message_kind;

/* A field: a number, some bytes, or a message of further fields. */
typedef struct part {
    uint32_t number;
    wire_type type;
    message_kind kind;
    int64_t integer;
    span bytes;
    struct part *parent, *first, *next;
    struct part *next_made;
} part;

typedef struct tree {
    arena memory;
    part *root, *made;
    uint64_t state; /* for draw */
} tree;

/* tree.c. Those that find a part accept NULL, and give it when there is none. */
bool tree_read(tree *model, span bytes);
/* The size written; 0 if that would be more than `capacity`. */
size_t tree_write(const tree *model, uint8_t *data, size_t capacity);
part *any_message(tree *model, message_kind kind);
part *any_field(tree *model, const part *message, uint32_t number);
part *find_field(const part *message, uint32_t number);
/* The field's bytes, terminated; "" if it is absent. */
const char *text_of(tree *model, const part *field);
span span_of(const char *string);
part *add_field(tree *model, part *message, uint32_t number, wire_type type);
part *add_integer(tree *model, part *message, uint32_t number, int64_t integer);
part *add_bytes(tree *model, part *message, uint32_t number, span bytes);
part *add_copy(tree *model, part *message, const part *original);
void remove_field(part *field);

/* Each makes one change, or returns false if the model has nothing that it applies to. */
typedef bool mutation(tree *model);
/* nodes.c */
mutation change_attribute, add_attribute, change_operator, rewire_input, change_outputs,
    append_node, change_opset;
/* tensors.c */
mutation change_element, change_shape, change_size_everywhere, change_type, change_type_everywhere,
    change_constancy;

/* A copy after one of libFuzzer's own mutations. */
span change_bytes(tree *model, span bytes);
/* A new initializer of a few elements. Gives its name. */
span add_small_tensor(tree *model, part *graph_message);

#endif
