/* Reads what the kernels of custom operators declare, and adds the operators to a module. */
#include "onnxruntime/operators/operator.h"
#include "onnxruntime/session/session_options.h"
#include "onnxruntime/values/type_info.h"

#include <string.h>

enum {
    MOST_FORMALS = 65536
};

static OrtCustomOp copy_functions(const OrtCustomOp *source) {
    uint32_t version = source->version;
    OrtCustomOp copy = {0};
    memcpy(&copy, source,
           version < 8    ? offsetof(OrtCustomOp, GetInputCharacteristic)
           : version < 14 ? offsetof(OrtCustomOp, GetInputMemoryType)
           : version < 16 ? offsetof(OrtCustomOp, CreateKernelV2)
           : version < 17 ? offsetof(OrtCustomOp, InferOutputShapeFn)
                          : sizeof copy);
    return copy;
}

static OrtStatus *read_formals(custom_kernel *kernel, bool are_inputs, arena *memory) {
    const OrtCustomOp *op = kernel->source, *f = &kernel->functions;
    formal_list *list = are_inputs ? &kernel->inputs : &kernel->outputs;
    size_t count = (are_inputs ? f->GetInputTypeCount : f->GetOutputTypeCount)(op);
    const char *noun = are_inputs ? "input" : "output";
    if (count > MOST_FORMALS)
        return status_invalid("it has %zu %ss", count, noun);
    list->count = (int)count;
    if (!(list->items = arena_array(memory, count, sizeof *list->items)))
        return status_memory();
    OrtCustomOpInputOutputCharacteristic (*form_of)(const OrtCustomOp *, size_t) =
        are_inputs ? f->GetInputCharacteristic : f->GetOutputCharacteristic;
    for (size_t i = 0; i < count; i++) {
        if (list->is_variadic)
            return status_invalid("only its last %s may be variadic", noun);
        ONNXTensorElementDataType type = (are_inputs ? f->GetInputType : f->GetOutputType)(op, i);
        if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED)
            CHECK(element_from_abi(type, &list->items[i].type));
        OrtCustomOpInputOutputCharacteristic form =
            form_of ? form_of(op, i) : INPUT_OUTPUT_REQUIRED;
        list->items[i].is_optional = form == INPUT_OUTPUT_OPTIONAL;
        list->is_variadic = form == INPUT_OUTPUT_VARIADIC && f->version >= 14;
    }
    int (*arity)(const OrtCustomOp *) =
        are_inputs ? f->GetVariadicInputMinArity : f->GetVariadicOutputMinArity;
    int (*homogeneity)(const OrtCustomOp *) =
        are_inputs ? f->GetVariadicInputHomogeneity : f->GetVariadicOutputHomogeneity;
    list->min_arity = list->is_variadic && arity ? arity(op) : 1;
    list->is_homogeneous = !list->is_variadic || !homogeneity || homogeneity(op);
    return NULL;
}

typedef struct reading {
    custom_kernel *kernel;
    arena *memory;
    const char *name; /* NULL until it is known */
} reading;

static OrtStatus *read_kernel(void *argument) {
    reading *in = argument;
    custom_kernel *kernel = in->kernel;
    const OrtCustomOp *op = kernel->source, *f = &kernel->functions;
    kernel->functions = copy_functions(op);
    const char *name = f->GetName ? f->GetName(op) : NULL;
    if (!name || !name[0])
        return status_invalid("it has no name");
    if (!(in->name = arena_format(in->memory, "%s", name)))
        return status_memory();
    if (f->version > ONNXRUNTIME_API_VERSION)
        return status_invalid("it has version %" PRIu32 " of the API, but Sard has %d", f->version,
                              ONNXRUNTIME_API_VERSION);
    if (!f->GetInputTypeCount || !f->GetInputType || !f->GetOutputTypeCount || !f->GetOutputType ||
        !(f->CreateKernel || f->CreateKernelV2) || !(f->KernelCompute || f->KernelComputeV2))
        return status_invalid("it lacks a function for its types, or to create or run its kernel");
    const char *provider_name =
        f->GetExecutionProviderType ? f->GetExecutionProviderType(op) : NULL;
    if (provider_name && strcmp(provider_name, "CPUExecutionProvider") != 0 &&
        !(kernel->provider = arena_format(in->memory, "%s", provider_name)))
        return status_memory();
    kernel->first_opset = f->GetStartVersion ? f->GetStartVersion(op) : 1;
    kernel->last_opset = f->GetEndVersion ? f->GetEndVersion(op) : INT32_MAX;
    CHECK(read_formals(kernel, true, in->memory));
    return read_formals(kernel, false, in->memory);
}

static bool have_same_types(const formal_list *a, const formal_list *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = a->items[i].type == b->items[i].type;
    return same;
}

static bool conflict(const custom_kernel *a, const custom_kernel *b) {
    return !a->provider && !b->provider && a->first_opset <= b->last_opset &&
           b->first_opset <= a->last_opset && have_same_types(&a->inputs, &b->inputs) &&
           have_same_types(&a->outputs, &b->outputs);
}

static sard_status add_to_operator(custom_operator *op, custom_kernel *kernel, sard_error *error) {
    custom_kernel **end = &op->kernels;
    for (; *end; end = &(*end)->next) {
        if ((*end)->source == kernel->source)
            return SARD_OK;
        if (conflict(*end, kernel))
            return fail(error, SARD_INVALID_ARGUMENT,
                        "it is defined twice for the same types and opsets");
    }
    *end = kernel;
    return SARD_OK;
}

static sard_status add_kernel(module *unit, const char *domain, reading *in,
                              const text_pair *session_entries, sard_error *error) {
    TRY(status_take(status_catching(read_kernel, in), SARD_INVALID_ARGUMENT, error));
    /* A kernel that can never run here must not hide an operator that can. */
    if (in->kernel->provider && op_find(domain, in->name))
        return SARD_OK;
    const op_definition *earlier = op_find_added(unit, domain, in->name);
    if (earlier && earlier->compute == custom_compute)
        return add_to_operator((custom_operator *)earlier->detail, in->kernel, error);
    custom_operator op = {.kernels = in->kernel, .session_entries = session_entries};
    op_definition definition = {
        .name = in->name,
        .domain = domain,
        /* VARIADIC would forbid leaving an input out. */
        .inputs = {0, VARIADIC - 1},
        .outputs = {0, VARIADIC},
        .input_types = {TYPES_ALL},
        .output_types = {TYPES_ALL},
        /* A kernel may have state, so two calls with equal inputs need not agree. */
        .flags = OP_DYNAMIC | OP_RANDOM | OP_ANY_RANK | OP_TAKES_PACKED,
        .detail = arena_copy(&unit->memory, &op, sizeof op),
        .infer = custom_infer,
        .compute = custom_compute,
    };
    if (!definition.detail)
        return fail_memory(error);
    plugin_operator added = {
        .listed.definition = definition, .start = custom_start, .stop = custom_stop};
    return plugin_add_operator(unit, added, error);
}

static sard_status add_domain(module *unit, const OrtCustomOpDomain *domain,
                              const text_pair *session_entries, sard_error *error) {
    const char *name = arena_format(&unit->memory, "%s", domain->name);
    custom_kernel *kernels = arena_array(&unit->memory, domain->count, sizeof *kernels);
    if (!name || !kernels)
        return fail_memory(error);
    for (size_t i = 0; i < domain->count; i++) {
        kernels[i].source = domain->kernels[i];
        reading in = {.kernel = &kernels[i], .memory = &unit->memory};
        sard_status status = add_kernel(unit, name, &in, session_entries, error);
        if (status != SARD_OK) {
            error_prefix(error, "the custom operator '%s' of the domain '%s'",
                         in.name ? in.name : "", name);
            return status;
        }
    }
    return SARD_OK;
}

/* NULL when memory runs out. */
static const text_pair *copy_session_entries(const plugin_setting *settings, arena *memory) {
    size_t count = 0;
    for (const plugin_setting *each = settings; each; each = each->next)
        count++;
    text_pair *entries = arena_array(memory, count + 1, sizeof *entries), *next = entries;
    for (const plugin_setting *each = settings; entries && each; each = each->next) {
        if (!each->session_entry.key)
            continue;
        next->key = arena_format(memory, "%s", each->session_entry.key);
        next->text = arena_format(memory, "%s", each->session_entry.text);
        if (!next->key || !next->text)
            return NULL;
        next++;
    }
    return entries;
}

static sard_status add_domains(module *unit, const domain_list *domains,
                               const text_pair *session_entries, sard_error *error) {
    for (size_t i = 0; i < domains->count; i++)
        TRY(add_domain(unit, domains->items[i], session_entries, error));
    return SARD_OK;
}

sard_status custom_operators_load(module *unit, custom_operators_entry *entry,
                                  const OrtSessionOptions *registered,
                                  const plugin_setting *settings, sard_error *error) {
    const text_pair *entries = copy_session_entries(settings, &unit->memory);
    if (!entries)
        return fail_memory(error);
    if (!entry)
        return add_domains(unit, &registered->domains, entries, error);
    OrtSessionOptions *options = NULL;
    OrtStatus *failure = CreateSessionOptions(&options);
    if (!failure)
        failure = session_entries_put(entries, &options->entries);
    if (!failure)
        failure = domains_register(options, entry);
    sard_status status = failure ? status_take(failure, SARD_INVALID_ARGUMENT, error)
                                 : add_domains(unit, &options->domains, entries, error);
    ReleaseSessionOptions(options);
    return status;
}

OrtStatus *session_entries_put(const text_pair *entries, OrtKeyValuePairs *pairs) {
    for (; entries->key; entries++)
        if (!GetKeyValue(pairs, entries->key))
            CHECK(pairs_put(pairs, entries->key, entries->text));
    return NULL;
}
