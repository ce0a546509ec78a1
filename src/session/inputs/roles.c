/* Follows each input through the nodes that only move or convert it, notes what reads it in the
 * end, and gives it a role from those notes. */
#include "session/inputs/roles.h"

#include "base/text.h"
#include "ops/core/resolve.h"

#include <string.h>

enum {
    MOST_DEPTH = 12,
    MOST_VISITS = 2000, /* readers, for one input */
    MOST_SCALES = 8,
    USUAL_SAMPLE_RATE = 16000
};

/* What is known of an input's readers. */
typedef struct trace {
    role found; /* its kind is set by an operator whose specification says what the input is */
    bool is_compared, is_added, is_factor, is_angle, is_filtered, is_condition, has_choice;
    int visits;
} trace;

/* The nodes whose subgraphs a value is in, the innermost first. */
typedef struct enclosure {
    const node *owner;
    const struct enclosure *outer;
} enclosure;

/* How a value comes from the input. */
typedef struct route {
    const enclosure *inside;
    int depth;
    bool is_computed;
    int element; /* the one element that was picked, or -1 */
} route;

static const struct {
    const char *op_type;
    bool is_microsoft;
    uint32_t inputs;
    role_kind kind;
} specified[] = {
    {"Attention", false, INPUT(4) | INPUT(5), ROLE_CACHE},
    {"Attention", false, INPUT(6), ROLE_TOTAL_LENGTH},
    {"Attention", true, INPUT(3), ROLE_MASK},
    {"Attention", true, INPUT(4), ROLE_CACHE},
    {"MultiHeadAttention", true, INPUT(4), ROLE_MASK},
    {"MultiHeadAttention", true, INPUT(6) | INPUT(7), ROLE_CACHE},
    {"GroupQueryAttention", true, INPUT(3) | INPUT(4), ROLE_CACHE},
    {"GroupQueryAttention", true, INPUT(5), ROLE_LAST_POSITION},
    {"GroupQueryAttention", true, INPUT(6), ROLE_TOTAL_LENGTH},
    {"GroupQueryAttention", true, INPUT(9), ROLE_POSITIONS},
    {"RotaryEmbedding", false, INPUT(3), ROLE_POSITIONS},
    {"RotaryEmbedding", true, INPUT(1), ROLE_POSITIONS},
    {"TensorScatter", false, INPUT(0), ROLE_STATE},
    {"TensorScatter", false, INPUT(2), ROLE_PAST_LENGTH},
    {"CausalConvWithState", false, INPUT(3), ROLE_STATE},
    {"CausalConvWithState", true, INPUT(3), ROLE_STATE},
    {"LinearAttention", false, INPUT(3), ROLE_STATE},
    {"LinearAttention", true, INPUT(3), ROLE_STATE},
    {"LSTM", false, INPUT(4), ROLE_LENGTH},
    {"LSTM", false, INPUT(5) | INPUT(6), ROLE_STATE},
    {"GRU", false, INPUT(4), ROLE_LENGTH},
    {"GRU", false, INPUT(5), ROLE_STATE},
    {"RNN", false, INPUT(4), ROLE_LENGTH},
    {"RNN", false, INPUT(5), ROLE_STATE},
    {"ReverseSequence", false, INPUT(1), ROLE_LENGTH},
};

bool name_has(const char *name, const char *word) {
    size_t length = strlen(word);
    for (size_t rest = strlen(name); rest >= length; rest--, name++)
        if (word_matches(word, name, length))
            return true;
    return false;
}

/* `list` has a space on each side of every name. */
static bool is_among(const node *n, const char *list) {
    size_t length = strlen(n->op_type);
    for (const char *at = list + 1; length > 0 && (at = strstr(at, n->op_type)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool moves_input(const node *n, int index) {
    if (is_among(n, " Concat "))
        return true;
    if (is_among(n, " Where "))
        return index > 0;
    return index == 0 && is_among(n, " Reshape Squeeze Unsqueeze Flatten Cast Identity Expand Tile "
                                     "Slice Split Transpose Gather Pad Clip ");
}

static int64_t axis_attribute(const node *n, int rank) {
    int64_t axis = node_int(n, "axis");
    return axis < 0 ? axis + rank : axis;
}

/* Whether the value is one known integer. */
static bool read_integer(const value *v, int64_t *number) {
    if (!v->facts.data || v->facts.is_symbolic || facts_count(&v->facts) != 1 ||
        !type_in(v->facts.type, TYPES_INTEGER))
        return false;
    *number = element_int64(v->facts.type, v->facts.data, 0);
    return true;
}

static bool becomes_output(const value *v, int depth) {
    for (const use *read = v->uses; read; read = read->next) {
        const node *n = read->reader;
        if (n == n->owner->results)
            return true;
        if (depth > 0 && is_among(n, " Cast Identity Unsqueeze Concat Transpose Slice ") &&
            becomes_output(n->outputs[0], depth - 1))
            return true;
    }
    return false;
}

static bool is_random(const value *v, int depth) {
    const node *n = v->producer;
    if (!n || n->op->flags & OP_RANDOM)
        return n != NULL;
    for (int i = 0; depth > 0 && is_among(n, " Mul Cast ") && i < n->input_count; i++)
        if (is_random(n->inputs[i], depth - 1))
            return true;
    return false;
}

static void note_rows(trace *t, dim rows) {
    if (dim_is_constant(rows) && rows > 0 && (t->found.bound == 0 || rows < t->found.bound))
        t->found.bound = rows;
}

static void note_table(trace *t, const tensor *table_facts, int64_t axis) {
    if (axis >= 0 && axis < table_facts->rank)
        note_rows(t, table_facts->shape[axis]);
}

/* A cache is the start of a Concat whose result is both returned and used. Its axis is counted
 * from the end here, because keys and values may be stacked along a first axis. */
static void note_concat(trace *t, const node *n) {
    const value *joined = n->outputs[0];
    if (joined->use_count > 1 && n->inputs[n->input_count - 1]->producer &&
        joined->facts.rank > 1 && becomes_output(joined, 3)) {
        t->found.kind = ROLE_CACHE;
        t->found.axis = (int)axis_attribute(n, joined->facts.rank) - joined->facts.rank;
    }
}

static void note_specified(trace *t, const node *n, int index) {
    for (size_t i = 0; i < COUNT_OF(specified) && index < 32; i++)
        if (specified[i].inputs & INPUT(index) && specified[i].is_microsoft == (*n->domain != 0) &&
            strcmp(specified[i].op_type, n->op_type) == 0) {
            t->found.kind = specified[i].kind;
            t->found.axis = -2;
        }
    if (t->found.kind == ROLE_CACHE && node_int(n, "sliding_window_cache"))
        t->found.window = node_int(n, "local_window_size");
}

static void note_reader(trace *t, const node *n, int index, route way) {
    int64_t number;
    t->is_compared |= is_among(n, " Less LessOrEqual Greater GreaterOrEqual Range ");
    t->is_angle |= is_among(n, " Sin Cos ");
    t->is_factor |= is_among(n, " Mul Div Pow ") || (index > 0 && is_among(n, " Resize "));
    if (is_among(n, " Mul ") && way.element >= 0 && is_random(n->inputs[1 - index], 2))
        t->found.noise |= 1U << way.element;
    if (way.is_computed)
        return;
    note_specified(t, n, index);
    t->is_added |= is_among(n, " Add ");
    t->is_condition |= index == 0 && is_among(n, " If ");
    if (index == 1 && is_among(n, " Gather GatherElements "))
        note_table(t, &n->inputs[0]->facts, axis_attribute(n, n->inputs[0]->facts.rank));
    if (index == 1 && is_among(n, " GatherBlockQuantized "))
        note_table(t, &n->inputs[0]->facts, 0);
    if (index == 0 && is_among(n, " Concat ") && t->found.kind == ROLE_DATA)
        note_concat(t, n);
    if (index == 0 && is_among(n, " Conv ConvInteger "))
        t->is_filtered |= n->inputs[1]->facts.rank == 3 && n->inputs[1]->facts.shape[1] == 1;
    t->is_filtered |= index == 0 && is_among(n, " STFT ");
    if (is_among(n, " Equal ") && read_integer(n->inputs[1 - index], &number) &&
        (!t->has_choice || number > t->found.choice)) {
        t->has_choice = true;
        t->found.choice = number;
    }
}

/* Returns the element of a vector that a Gather or Slice picks, or -1. */
static int picked_element(const node *n) {
    int64_t index;
    bool picks = is_among(n, " Gather Slice ") && facts_count(&n->outputs[0]->facts) == 1 &&
                 read_integer(n->inputs[1], &index) && index >= 0 && index < MOST_SCALES;
    return picks ? (int)index : -1;
}

static void follow(trace *t, const value *v, route way) {
    for (const use *read = v->uses; read && t->visits++ < MOST_VISITS; read = read->next) {
        const node *n = read->reader;
        int index = use_index(read), from_end = n->input_count - index;
        route next = way;
        if (n == n->owner->results) {
            next.inside = way.inside ? way.inside->outer : NULL;
            if (way.inside && is_among(way.inside->owner, " If "))
                follow(t, way.inside->owner->outputs[index], next);
            continue;
        }
        if (from_end <= n->capture_count) {
            enclosure here = {.owner = n, .outer = way.inside};
            next.inside = &here;
            const graph *body;
            for (int i = 0; (body = node_subgraph(n, i)); i++)
                follow(t, body->inputs[body->input_count - from_end], next);
            continue;
        }
        next.depth++;
        note_reader(t, n, index, way);
        bool moves = moves_input(n, index);
        /* Lengths and positions are scaled before they are used, but other data is not followed. */
        bool computes = is_among(n, " Add Sub Mul Div Floor Ceil MatMul Einsum ");
        if (way.depth >= MOST_DEPTH || !(moves || computes))
            continue;
        next.is_computed |= !moves;
        if (next.element < 0 && moves)
            next.element = picked_element(n);
        for (int i = 0; i < n->output_count; i++)
            follow(t, n->outputs[i], next);
    }
}

static role_kind float_role(const trace *t, const sard_port *port, int64_t count) {
    if (name_has(port->name, "mask"))
        return t->is_added ? ROLE_INVERSE_MASK : ROLE_MASK;
    if (t->is_filtered && port->rank <= 3)
        return ROLE_WAVEFORM;
    bool is_few = port->rank <= 1 && count >= 0 && count <= MOST_SCALES;
    return is_few && t->is_factor ? ROLE_SCALES : ROLE_DATA;
}

static role_kind short_integer_role(trace *t, const sard_port *port) {
    const char *name = port->name;
    if (port->type == SARD_BOOL)
        return t->is_condition ? ROLE_CACHE_FLAG : ROLE_DATA;
    if (name_has(name, "len") || (t->is_compared && port->rank == 1 && !t->found.bound))
        return name_has(name, "past")    ? ROLE_PAST_LENGTH
               : name_has(name, "total") ? ROLE_TOTAL_LENGTH
                                         : ROLE_LENGTH;
    if (t->found.bound)
        return ROLE_INDICES;
    if (!t->has_choice && (strcmp(name, "sr") == 0 || name_has(name, "rate"))) {
        t->has_choice = true;
        t->found.choice = USUAL_SAMPLE_RATE;
    }
    return t->has_choice ? ROLE_CHOICE : ROLE_COUNT;
}

static role_kind integer_role(trace *t, const sard_port *port) {
    const char *name = port->name;
    if (name_has(name, "mask"))
        return port->type == SARD_BOOL && name_has(name, "pad") ? ROLE_INVERSE_MASK : ROLE_MASK;
    if (name_has(name, "position") || (t->is_angle && port->rank > 1 && !t->found.bound))
        return ROLE_POSITIONS;
    if (port->rank <= 1)
        return short_integer_role(t, port);
    if (name_has(name, "token_type") || name_has(name, "segment_id"))
        return ROLE_TOKEN_TYPES;
    return t->found.bound ? ROLE_INDICES : ROLE_DATA;
}

static role find_role(const value *input, const sard_port *port) {
    trace t = {0};
    if (port->kind != SARD_KIND_TENSOR || port->rank < 0)
        return t.found;
    follow(&t, input, (route){.element = -1});
    bool is_float = type_is_float(port->type);
    role_kind kind = t.found.kind;
    if (kind == ROLE_CACHE) {
        t.found.axis += port->rank;
        /* An integer that is appended to is a mask or a list of tokens. */
        if (t.found.axis < 0 || type_in(port->type, TYPES_INDEX | TYPE(BOOL)))
            kind = ROLE_DATA;
        else if (port->shape[t.found.axis] >= 0 || t.found.window > 0)
            kind = ROLE_STATE;
    }
    if (kind == ROLE_DATA && is_float)
        kind = float_role(&t, port, facts_count(&input->facts));
    else if (kind == ROLE_DATA && type_in(port->type, TYPES_INDEX | TYPE(BOOL)))
        kind = integer_role(&t, port);
    else if (kind == ROLE_DATA && t.found.bound)
        kind = ROLE_INDICES;
    t.found.kind = kind;
    return t.found;
}

/* A state that no recurrent operator reads is known by its name, and by coming back as an output.
 */
static bool is_carried(const module *unit, const sard_port *port) {
    bool has_name = name_has(port->name, "cache") || name_has(port->name, "past") ||
                    (name_has(port->name, "state") && !name_has(port->name, "hidden_states"));
    for (size_t i = 0; has_name && unit->main->input_count > 1 && i < unit->output_count; i++) {
        const sard_port *output = &unit->outputs[i];
        if (port->rank > 0 && output->rank == port->rank && output->type == port->type &&
            memcmp(output->shape, port->shape, (size_t)port->rank * sizeof(int64_t)) == 0)
            return true;
    }
    return false;
}

void roles_find(const module *unit, role *roles) {
    int count = unit->main->input_count, tokens = -1;
    bool has_cache = false;
    for (int i = 0; i < count; i++) {
        roles[i] = find_role(unit->main->inputs[i], &unit->inputs[i]);
        if (roles[i].kind == ROLE_DATA && is_carried(unit, &unit->inputs[i]))
            roles[i].kind = ROLE_STATE;
        has_cache |= roles[i].kind == ROLE_CACHE;
        if (roles[i].kind == ROLE_INDICES && unit->inputs[i].rank > 1 &&
            (tokens < 0 || roles[i].bound > roles[tokens].bound))
            tokens = i;
    }
    if (tokens >= 0)
        roles[tokens].kind = ROLE_TOKENS;
    bool is_transformer = tokens >= 0 && unit->has_attention;
    for (int i = 0; i < count; i++) {
        const sard_port *port = &unit->inputs[i];
        role_kind *kind = &roles[i].kind;
        if (*kind == ROLE_CACHE_FLAG && !has_cache)
            *kind = ROLE_DATA;
        if (!is_transformer || port->rank != unit->inputs[tokens].rank)
            continue;
        if (*kind == ROLE_INDICES && roles[i].bound <= 2)
            *kind = ROLE_TOKEN_TYPES;
        else if (*kind == ROLE_DATA && type_in(port->type, TYPES_INDEX | TYPE(BOOL)))
            *kind = ROLE_MASK;
    }
}

static bool counts_up(const value *v) {
    for (int depth = 0; depth < MOST_DEPTH && v->producer; depth++, v = v->producer->inputs[0]) {
        if (is_among(v->producer, " Range "))
            return true;
        if (!is_among(v->producer, " Unsqueeze Reshape Expand Cast "))
            break;
    }
    return false;
}

/* Returns the table with a row for each position that the node reads, or NULL. */
static const value *position_table(const node *n) {
    if (is_among(n, " GroupQueryAttention "))
        return node_input(n, 7);
    if (is_among(n, " RotaryEmbedding "))
        return node_input(n, *n->domain ? 2 : 1);
    bool is_lookup =
        is_among(n, " Gather ") && n->inputs[0]->is_constant && node_int(n, "axis") == 0;
    return is_lookup && counts_up(n->inputs[1]) ? n->inputs[0] : NULL;
}

static void note_position_tables(trace *t, const graph *g) {
    for (const node *n = g->first; n; n = n->next) {
        const value *rows = position_table(n);
        if (rows && rows->facts.rank == 2)
            note_table(t, &rows->facts, 0);
        for (int i = 0; node_subgraph(n, i); i++)
            note_position_tables(t, node_subgraph(n, i));
    }
}

int64_t roles_most_positions(const module *unit, const role *roles) {
    trace t = {0};
    for (int i = 0; i < unit->main->input_count; i++)
        if (roles[i].kind == ROLE_POSITIONS)
            note_rows(&t, roles[i].bound);
    note_position_tables(&t, unit->main);
    return t.found.bound;
}
