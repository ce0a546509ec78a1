/* Sard, an ONNX inference runtime.
 *
 * Load a model once, create a context for each thread that runs it or take one from a pool, and
 * call sard_run.
 * A call that can fail returns a status and, when `error` is not NULL, writes a message there.
 * The library never prints, exits or aborts. Functions that release a handle accept NULL.
 *
 * What this header documents keeps working in later releases, which may add functions, options,
 * keys of JSON and values of enums. A release breaks documented use only where users gain by it,
 * and CHANGELOG.md then gives the upgrade step. */
#ifndef SARD_H
#define SARD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define SARD_API __attribute__((visibility("default")))
#else
#define SARD_API
#endif

#define SARD_VERSION "0.1.0"

/* The version of the library that is loaded, in the form of SARD_VERSION. */
SARD_API const char *sard_version(void);

/* Errors and logs -------------------------------------------------------------------------- */

typedef enum sard_status {
    SARD_OK = 0,
    SARD_INVALID_ARGUMENT = 1, /* a wrong input, option or parameter, or input data out of range */
    SARD_FILE_NOT_FOUND = 2,
    SARD_IO_ERROR = 3,
    SARD_INVALID_FILE = 4,  /* the bytes are not a model: empty, cut short, or something else */
    SARD_INVALID_MODEL = 5, /* the model breaks the ONNX specification */
    SARD_UNSUPPORTED = 6,   /* valid, but Sard does not implement it, or it is past a limit */
    SARD_OUT_OF_MEMORY = 7,
    SARD_MEMORY_LIMIT = 8, /* the option "memory_limit" */
    SARD_TIMEOUT = 9,      /* the option "timeout" */
    SARD_CANCELLED = 10,
    SARD_PROVIDER_ERROR = 11 /* the provider is unavailable, or its device failed */
} sard_status;

/* Owned by the caller, usually on the stack. Written only when a call fails. */
typedef struct sard_error {
    char message[1024];
} sard_error;

typedef enum sard_log_level {
    SARD_LOG_DEBUG = 0,
    SARD_LOG_INFO = 1,
    SARD_LOG_WARNING = 2
} sard_log_level;

typedef void sard_log_function(void *user, sard_log_level level, const char *message);

/* Sends messages of `level` and above to `function`, for the whole process; NULL silences them.
 * The function is called on the thread that called into Sard. */
SARD_API void sard_set_log(sard_log_function *function, void *user, sard_log_level level);

/* Frees a text that the library returned through a `char **`. */
SARD_API void sard_text_free(char *text);

/* Tensors ---------------------------------------------------------------------------------- */

/* The values are those of ONNX's TensorProto.DataType. Types narrower than a byte are packed as in
 * ONNX, the first element in the lowest bits. A bool is one byte, 0 or 1. */
typedef enum sard_type {
    SARD_TYPE_UNKNOWN = 0,
    SARD_FLOAT32 = 1,
    SARD_UINT8 = 2,
    SARD_INT8 = 3,
    SARD_UINT16 = 4,
    SARD_INT16 = 5,
    SARD_INT32 = 6,
    SARD_INT64 = 7,
    SARD_STRING = 8,
    SARD_BOOL = 9,
    SARD_FLOAT16 = 10,
    SARD_FLOAT64 = 11,
    SARD_UINT32 = 12,
    SARD_UINT64 = 13,
    SARD_COMPLEX64 = 14,
    SARD_COMPLEX128 = 15,
    SARD_BFLOAT16 = 16,
    SARD_FLOAT8_E4M3FN = 17,
    SARD_FLOAT8_E4M3FNUZ = 18,
    SARD_FLOAT8_E5M2 = 19,
    SARD_FLOAT8_E5M2FNUZ = 20,
    SARD_UINT4 = 21,
    SARD_INT4 = 22,
    SARD_FLOAT4_E2M1 = 23,
    SARD_FLOAT8_E8M0 = 24,
    SARD_UINT2 = 25,
    SARD_INT2 = 26
} sard_type;

/* "float32", "int64" and so on; "unknown" for a value that is not a type. */
SARD_API const char *sard_type_name(sard_type type);

/* The size of one element in bits; 0 for a value that is not a type. */
SARD_API int sard_type_bits(sard_type type);

/* An element of a SARD_STRING tensor: bytes, normally UTF-8, not terminated. */
typedef struct sard_string {
    const char *data;
    size_t length;
} sard_string;

/* A sard_tensor handle also carries ONNX's other values. An optional that has a value is that
 * value; one that has none is SARD_KIND_NONE. */
typedef enum sard_kind {
    SARD_KIND_TENSOR = 0,
    SARD_KIND_SEQUENCE = 1,
    SARD_KIND_MAP = 2,
    SARD_KIND_NONE = 3
} sard_kind;

/* A strided view of a counted buffer. Threads may read one tensor at the same time. */
typedef struct sard_tensor sard_tensor;

/* A dense row-major tensor that owns its memory. `data` is copied, the bytes of strings too;
 * NULL gives zeros. */
SARD_API sard_status sard_tensor_create(sard_type type, int rank, const int64_t *shape,
                                        const void *data, sard_tensor **result, sard_error *error);

/* A view of the caller's memory, which must be aligned for its type and stay valid while the
 * tensor, or a sequence or map made from it, exists. `strides` count elements and may be zero or
 * negative; NULL means dense row-major, which types narrower than a byte require. */
SARD_API sard_status sard_tensor_wrap(sard_type type, int rank, const int64_t *shape,
                                      const int64_t *strides, void *data, sard_tensor **result,
                                      sard_error *error);

/* A sequence of `count` items that share memory with those given. `type` is their element type. */
SARD_API sard_status sard_tensor_create_sequence(sard_type type, const sard_tensor *const *items,
                                                 size_t count, sard_tensor **result,
                                                 sard_error *error);

/* A map from two tensors of rank 1 and equal length. */
SARD_API sard_status sard_tensor_create_map(const sard_tensor *keys, const sard_tensor *values,
                                            sard_tensor **result, sard_error *error);

/* A dense copy on the host, converted to `type` as ONNX's Cast does. */
SARD_API sard_status sard_tensor_convert(const sard_tensor *source, sard_type type,
                                         sard_tensor **result, sard_error *error);

SARD_API void sard_tensor_release(sard_tensor *handle);

SARD_API sard_kind sard_tensor_kind(const sard_tensor *handle);
SARD_API sard_type sard_tensor_type(const sard_tensor *handle);
SARD_API int sard_tensor_rank(const sard_tensor *handle);
SARD_API const int64_t *sard_tensor_shape(const sard_tensor *handle);
SARD_API const int64_t *sard_tensor_strides(const sard_tensor *handle);
SARD_API void *sard_tensor_data(const sard_tensor *handle);

/* The number of elements of a tensor, or of items of a sequence. A map has two items: the tensor
 * of its keys and the tensor of its values. */
SARD_API size_t sard_tensor_count(const sard_tensor *handle);

/* An item of a sequence or map, valid while the container is; NULL past the end. */
SARD_API const sard_tensor *sard_tensor_item(const sard_tensor *handle, size_t index);

/* Tensors on a GPU ------------------------------------------------------------------------- */

/* A device is a provider's name, "cuda", "opencl" or "cpu", and a number, as in the options. On a
 * GPU, sard_tensor_data gives an address that the host cannot follow. Strings, sequences and maps
 * are always on the host. */

/* Works like sard_tensor_create, in the device's memory. `data` is on the host. */
SARD_API sard_status sard_tensor_create_on(const char *provider_name, int number, sard_type type,
                                           int rank, const int64_t *shape, const void *data,
                                           sard_tensor **result, sard_error *error);

/* Works like sard_tensor_wrap, for the device's memory. For CUDA, `data` is any pointer of the
 * primary context, which the CUDA runtime and PyTorch use. For OpenCL it is within another
 * tensor. */
SARD_API sard_status sard_tensor_wrap_on(const char *provider_name, int number, sard_type type,
                                         int rank, const int64_t *shape, const int64_t *strides,
                                         void *data, sard_tensor **result, sard_error *error);

/* The provider whose memory the tensor is in. `number` may be NULL. */
SARD_API const char *sard_tensor_device(const sard_tensor *handle, int *number);

/* Copies the elements between two tensors of numbers, of one type and shape, that do not overlap.
 * Either may be on any device. The copy is done when this returns. */
SARD_API sard_status sard_tensor_copy(sard_tensor *to, const sard_tensor *from, sard_error *error);

/* Waits for all work on the device, whoever queued it. A run follows earlier work on CUDA's default
 * stream, or on the one in the option "stream"; call this if its inputs are made on another. */
SARD_API sard_status sard_device_wait(const char *provider_name, int number, sard_error *error);

/* Options ---------------------------------------------------------------------------------- */

/* Settings, by name. sard_option_at lists them, and so does docs/options.md. Wherever options are
 * taken, NULL means the defaults, and they are copied. */
typedef struct sard_options sard_options;

typedef enum sard_option_scope {
    SARD_OPTION_MODEL = 0,   /* fixed once the model is loaded */
    SARD_OPTION_CONTEXT = 1, /* a context starts with its model's value, and may change it */
    SARD_OPTION_BUILD = 2    /* read only by sard_build */
} sard_option_scope;

/* The description of an option. Owned by the library; later releases may append fields. */
typedef struct sard_option {
    const char *name;         /* in "shape:NAME", NAME stands for the name of an input */
    const char *flag;         /* the sard command's flag for it, or NULL */
    const char *placeholder;  /* a word for its value, such as "SIZE"; NULL if that is 0 or 1 */
    const char *default_text; /* NULL if it is unset by default */
    const char *help;
    sard_option_scope scope;
    int repeats; /* each setting adds to the earlier ones */
} sard_option;

/* NULL past the end. */
SARD_API const sard_option *sard_option_at(size_t index);

SARD_API sard_status sard_options_create(sard_options **result, sard_error *error);
SARD_API sard_status sard_options_set(sard_options *options, const char *name, const char *text,
                                      sard_error *error);
SARD_API void sard_options_release(sard_options *options);

/* Is told that a provider listed in the option "provider" failed, before the next is tried. */
typedef void sard_fallback_function(void *user, const char *provider_name, const char *reason);

/* Calls `function`, on the thread that loads, in place of logging a warning. NULL removes it. */
SARD_API void sard_options_set_fallback(sard_options *options, sard_fallback_function *function,
                                        void *user);

/* Copies one run's inputs, given as to sard_run, for sard_build to calibrate int8 or int4 on. Those
 * that follow from the others, such as empty caches, may be NULL. NaN and infinities are refused.
 * An input with a default keeps that default. */
SARD_API sard_status sard_options_add_sample(sard_options *options,
                                             const sard_tensor *const *inputs, size_t input_count,
                                             sard_error *error);

/* Puts `contents`, a tensor on the host, in place of each initializer or Constant called `name`. It
 * must have that one's type. A model that has none is left as it is, so that several models may
 * share the options. Each name may be given once, and an engine's weights cannot be replaced.
 *
 * The options share the tensor's memory, and a model copies it while loading. So it must not change
 * until the last call that takes the options has returned. The handle may be released at once. */
SARD_API sard_status sard_options_add_initializer(sard_options *options, const char *name,
                                                  const sard_tensor *contents, sard_error *error);

/* Works like sard_options_add_initializer, but the model must have the initializer, with this shape
 * too. In either case, external data that the model names for it need not exist. */
SARD_API sard_status sard_options_add_external_initializer(sard_options *options, const char *name,
                                                           const sard_tensor *contents,
                                                           sard_error *error);

/* Gives the contents of the external data file that the model calls `location`. They are borrowed
 * until the last call that takes the options has returned. */
SARD_API sard_status sard_options_add_data_file(sard_options *options, const char *location,
                                                const void *data, size_t size, sard_error *error);

/* Takes one of ONNX Runtime's session configuration entries, or "sard.NAME" for an option. An entry
 * that would change ONNX Runtime's results either has the same effect, or fails with
 * SARD_UNSUPPORTED. Any other is accepted and has no effect. docs/python.md lists them. */
SARD_API sard_status sard_options_set_session_entry(sard_options *options, const char *key,
                                                    const char *text, sard_error *error);

/* Does the same for an option of ONNX Runtime's CUDA or TensorRT provider, other than "device_id".
 * One that is not supported fails the load, and only if the model would run on CUDA. */
SARD_API sard_status sard_options_set_provider_entry(sard_options *options, const char *key,
                                                     const char *text, sard_error *error);

/* Models ----------------------------------------------------------------------------------- */

/* Where a model comes from: the file at `path`, or when that is NULL, `size` bytes at `data`.
 * It is ONNX or an engine, told apart by content. Neither is needed once the call that takes the
 * source returns, and a file that is written into during the call makes it fail. The exception is
 * the option "map_weights": an engine and external data then stay mapped, and may be deleted or
 * replaced, as sard_build does, but not written into. */
typedef struct sard_source {
    const char *path;
    const void *data;
    size_t size;
} sard_source;

/* A loaded model. It never changes, so any number of threads may share it. */
typedef struct sard_model sard_model;

SARD_API sard_status sard_model_load(const sard_source *source, const sard_options *options,
                                     sard_model **result, sard_error *error);

/* The model's memory is freed once its contexts are released too. */
SARD_API void sard_model_release(sard_model *model);

/* The provider that was chosen, and the number of its device. `number` may be NULL. */
SARD_API const char *sard_model_provider(const sard_model *model, int *number);

/* The absolute path of a file that the model was read from: the source's own, if it has one, and
 * then those of external data. Owned by the model; NULL past the end. */
SARD_API const char *sard_model_file(const sard_model *model, size_t index);

/* Fails with SARD_IO_ERROR if one of those files has been written to, replaced or deleted since. */
SARD_API sard_status sard_model_check_files(const sard_model *model, sard_error *error);

/* When the newest of a source's files was last modified, in nanoseconds since 1970, without loading
 * its weights. After a failure, the time is that of the files found so far, or INT64_MIN. */
SARD_API sard_status sard_source_modified(const sard_source *source, const sard_options *options,
                                          int64_t *nanoseconds, sard_error *error);

/* An input or output as the model declares it. Owned by the model; later releases may append
 * fields. */
typedef struct sard_port {
    const char *name;
    const char *type_text; /* as ONNX writes it: "tensor(float)", "seq(map(int64,tensor(float)))" */
    sard_kind kind;
    sard_type type;                /* of the elements; for a map, of its values */
    int rank;                      /* -1 when not declared */
    const int64_t *shape;          /* -1 for a size that may vary */
    const char *const *axis_names; /* the name of each size that may vary, else NULL */
    int is_optional;               /* ONNX's optional type */
    int has_default;               /* an input with an initializer; these come after the others */
    int is_unused;                 /* an input that no node reads and that is no output */
} sard_port;

SARD_API size_t sard_model_input_count(const sard_model *model);
SARD_API size_t sard_model_output_count(const sard_model *model);

/* NULL past the end. */
SARD_API const sard_port *sard_model_input(const sard_model *model, size_t index);
SARD_API const sard_port *sard_model_output(const sard_model *model, size_t index);

/* Works like sard_model_output, but adds what shape inference has found: the type, the rank, sizes,
 * and the names of the inputs' axes. A rank or size that contradicts the declared one is -1. */
SARD_API const sard_port *sard_model_inferred_output(const sard_model *model, size_t index);

/* The ONNX operator that computes an output's values in the optimised graph, such as "Softmax".
 * Operators that only reshape, transpose, cast or quantise them are passed over. It is NULL past
 * the end, and if the values are those of an input or a constant. */
SARD_API const char *sard_model_output_operator(const sard_model *model, size_t index);

/* On failure the message lists the names that exist. */
SARD_API sard_status sard_model_find_input(const sard_model *model, const char *name, size_t *index,
                                           sard_error *error);
SARD_API sard_status sard_model_find_output(const sard_model *model, const char *name,
                                            size_t *index, sard_error *error);

/* Whether sizes within the model depend on the elements of this input, as they do on the second
 * input of Reshape. A run on a GPU needs those elements on the host. */
SARD_API int sard_model_is_shape_input(const sard_model *model, size_t index);

/* What is known of an input before a run. */
typedef struct sard_shape {
    int rank;             /* -1 if the shape is not known */
    const int64_t *sizes; /* -1 for one that is not known */
    const void *contents; /* NULL, or a shape input's elements: dense, aligned and on the host */
} sard_shape;

/* Works out the shapes that a run would give, without running. The counts are the model's, and an
 * input that has a default keeps it. Each of `outputs` gets a new int64 tensor that lists an
 * output's sizes, with -1 for one that depends on data or on what is not known. It gets NULL where
 * that holds for the rank too. Shapes that the model refuses give SARD_INVALID_ARGUMENT. */
SARD_API sard_status sard_model_output_shapes(const sard_model *model, const sard_shape *inputs,
                                              size_t input_count, sard_tensor **outputs,
                                              size_t output_count, sard_error *error);

typedef enum sard_rows {
    SARD_ROWS_NOT_PROVED = 0,
    SARD_ROWS_INDEPENDENT = 1,
    SARD_ROWS_SHARE_SCALE = 2 /* not proved, and the model quantises a whole batch by one scale */
} sard_rows;

/* Whether it is proved that each output has one row for each row of the inputs, which depends on
 * that row alone. Runs may then be joined along the first axis if their inputs agree in all other
 * sizes, are not empty, and leave out those that have a default. The answer is the same for a model
 * and its engine, with any provider and options. Unless `reason` is NULL, it gets a text that lasts
 * as long as the model: the node or port that stopped the proof, or "". */
SARD_API sard_rows sard_model_rows(const sard_model *model, const char **reason);

typedef enum sard_completion {
    /* Only what follows from the others: empty caches, masks and so on. */
    SARD_COMPLETE_DERIVED = 0,
    /* The rest too, with seeded random values of the right kind. */
    SARD_COMPLETE_ALL = 1,
    /* Only a decoder's tokens: it is run to generate a few short texts, whatever `sizes` says. A
     * model that has no cache, or needs more than tokens, gets nothing. */
    SARD_COMPLETE_TEXT = 2
} sard_completion;

/* Makes values for required inputs that are NULL in `inputs`, which has an entry for each of the
 * model's. The caller releases them. Their contents follow from the nodes that read them. A size
 * that varies comes from the given inputs, or from "shape:NAME" or "fix_axis:NAME" in `sizes`, or
 * else is one that the graph accepts. Unless `notes` is NULL, the same entry there gets a static
 * text that says what was made, such as "mask of ones". After a failure, `inputs` is as it was. */
SARD_API sard_status sard_model_complete_inputs(const sard_model *model, const sard_options *sizes,
                                                sard_completion extent, sard_tensor **inputs,
                                                const char **notes, sard_error *error);

/* A JSON object about a loaded model:
 *   "ir_version", "model_version", "producer_name", "producer_version", "domain", "graph_name",
 *   "description", "graph_description", "metadata": {key: text}, "opsets": {domain: version},
 *   "provider", "isa", "threads", "memory": {"current": bytes, "peak": bytes},
 *   "steps": [{"name", "operators": [text], "kernel", "provider", "depth"}]
 * A step of depth 1 or more belongs to a subgraph of the nearest earlier step of less depth. */
SARD_API sard_status sard_model_describe(const sard_model *model, char **json, sard_error *error);

/* A JSON object about a model that need not be runnable. It has the keys of sard_model_describe
 * from "ir_version" to "opsets", and
 *   "file_bytes", "weight_bytes",
 *   "inputs" and "outputs": [{"name", "type", "shape": [size, name or null] or null}],
 *   "nodes": [{"name", "operator", "domain", "inputs": [name], "outputs": [name]}],
 *   "unsupported": [{"name", "operator", "domain", "reason"}],
 * and of an engine, "engine": {"format", "prepared_for": text or null, "options": {name: text}} */
SARD_API sard_status sard_inspect(const sard_source *source, const sard_options *options,
                                  char **json, sard_error *error);

/* Receives one option. Any status but SARD_OK ends the visit with that status. */
typedef sard_status sard_option_function(void *user, const char *name, const char *text,
                                         sard_error *error);

/* Calls `function` for each option that an engine stores, which are its expected shapes and its
 * "note". An ONNX model has none. */
SARD_API sard_status sard_engine_options(const sard_source *source, sard_option_function *function,
                                         void *user, sard_error *error);

/* Writes the model to `path` as an engine, which loads quickly and needs no other file. If `path`
 * ends in ".onnx", it writes the optimised model as standard ONNX; weights of over 2 GB then go to
 * the same path with ".data" added. An earlier file is replaced only by a whole new one, and
 * processes that have it open are not disturbed. */
SARD_API sard_status sard_build(const sard_source *source, const sard_options *options,
                                const char *path, sard_error *error);

/* The providers' names, best first; NULL past the end. */
SARD_API const char *sard_provider_name(size_t index);

/* Whether the provider works here. This starts no other provider's driver. `description` receives
 * at most `size` bytes that name the device, or say why there is none and what to install. */
SARD_API int sard_provider_is_available(const char *name, char *description, size_t size);

/* Describes every provider, as a JSON array: [{"name", "available": bool, "description"}] */
SARD_API sard_status sard_providers(char **json, sard_error *error);

/* Running ---------------------------------------------------------------------------------- */

/* One caller's scratch memory and plans for the shapes that it has seen. One thread at a time may
 * use a context. It stays usable after a run that fails. */
typedef struct sard_context sard_context;

SARD_API sard_status sard_context_create(sard_model *model, sard_context **result,
                                         sard_error *error);
SARD_API void sard_context_release(sard_context *context);

/* Changes an option whose scope is SARD_OPTION_CONTEXT. */
SARD_API sard_status sard_context_set(sard_context *context, const char *name, const char *text,
                                      sard_error *error);

/* Returns nonzero to end the run with SARD_CANCELLED. */
typedef int sard_cancel_function(void *user);

/* `function` is asked about once a millisecond during a run, on the thread that called sard_run.
 * NULL removes it. */
SARD_API void sard_context_set_cancel(sard_context *context, sard_cancel_function *function,
                                      void *user);

/* With `keeps` nonzero, a new tensor of numbers for that output is left on the model's device. By
 * default it is on the host. */
SARD_API sard_status sard_context_keep_on_device(sard_context *context, size_t output, int keeps,
                                                 sard_error *error);

/* Runs the model once. Both arrays are in the model's order.
 *
 * An input that is optional, is unused or has a default may be NULL, or left off the end. Inputs
 * are never converted or changed.
 *
 * `output_count` is the model's. Where outputs[i] is NULL, it receives a new value that the caller
 * releases. Where it is a tensor, that output is bound: the result is written there, and its type
 * and shape must be the result's. After a failure, the NULL entries are still NULL.
 *
 * Inputs and bound outputs are on the host or on the model's device. The results are ready when
 * this returns. A cache's present may be bound to its past, and then only its new slots change.
 *
 * A new tensor is dense and shares no memory, unless the option "grow_caches" is 1. Then an output
 * that appends to an input, along an axis that varies and is not the first, may be strided: it has
 * room to spare on that axis. Fed back as that input, it is continued in place, so the two share
 * memory, and neither may be written to. A past that has been continued before is copied instead.
 * sard_tensor_convert gives a dense copy. */
SARD_API sard_status sard_run(sard_context *context, const sard_tensor *const *inputs,
                              size_t input_count, sard_tensor **outputs, size_t output_count,
                              sard_error *error);

/* Works like sard_run, for the outputs whose entry in `wanted` is not 0, or for all if that is
 * NULL. Steps that feed only other outputs do not run, and those entries of `outputs` are neither
 * read nor written. The inputs are the same as for sard_run. */
SARD_API sard_status sard_run_wanted(sard_context *context, const sard_tensor *const *inputs,
                                     size_t input_count, sard_tensor **outputs,
                                     const unsigned char *wanted, size_t output_count,
                                     sard_error *error);

/* Works like sard_run, but on CUDA it queues the run on `cuda_stream`, after the work that is there
 * and after the context's earlier runs. NULL is the default stream. Other providers ignore it.
 *
 * If every output is bound on the device, this returns without waiting. The inputs and outputs must
 * then stay as they are until the stream has passed the run. If such a run meets an index out of
 * range, or a value that does not fit float16, the device fills its outputs with NaN. A later call
 * logs the cause, and sard_context_wait returns it. docs/cuda.md lists the runs that must wait.
 *
 * The caller may be capturing the stream, once the context has run with the same shapes. The graph
 * can be used until the context is released, or its "threads" or "stream" change. A run that cannot
 * be captured fails with SARD_UNSUPPORTED. */
SARD_API sard_status sard_enqueue(sard_context *context, const sard_tensor *const *inputs,
                                  size_t input_count, sard_tensor **outputs, size_t output_count,
                                  void *cuda_stream, sard_error *error);

/* Waits for the runs that sard_enqueue has queued. Fails if one of them since the last call, or a
 * finished replay of one, has filled its outputs with NaN. */
SARD_API sard_status sard_context_wait(sard_context *context, sard_error *error);

/* The steps recorded since the last call, as a Chrome trace: a JSON array of
 *   {"name", "cat": "Node", "ph": "X", "pid", "tid", "ts", "dur",
 *    "args": {"op_name", "kernel", "provider", "flops", "lanes"}}
 * with times in microseconds, an event of category "Session" for each whole run, and one of
 * category "Planner" whenever a plan is bound to new shapes. "lanes" is the number of threads that
 * ran slices of a batch side by side, or else 1. A step adds "dur" / "lanes" to the run's time. */
SARD_API sard_status sard_context_profile(sard_context *context, char **json, sard_error *error);

/* The milliseconds from the last run's first kernel to its last, on the GPU's own clock, summed
 * over the stages of a model that has several. Gives -1 unless that run succeeded on CUDA, with the
 * option "time_device" and without "profile". */
SARD_API double sard_context_device_time(const sard_context *context);

/* Contexts of one model, which any number of threads may take and return at once. The context that
 * was returned last keeps its memory. Any other gives it back after about a second without use. */
typedef struct sard_pool sard_pool;

SARD_API sard_status sard_pool_create(sard_model *model, sard_pool **result, sard_error *error);

/* Every context must have been returned. */
SARD_API void sard_pool_release(sard_pool *pool);

/* Works like sard_context_set, for each context that is taken from now on. */
SARD_API sard_status sard_pool_set(sard_pool *pool, const char *name, const char *text,
                                   sard_error *error);

/* An idle context, or else a new one. It has the pool's options and no cancel function, and keeps
 * no output on the device, whatever its last user set. */
SARD_API sard_status sard_pool_take(sard_pool *pool, sard_context **result, sard_error *error);
SARD_API void sard_pool_return(sard_pool *pool, sard_context *context);

/* Works like sard_context_profile, for all the idle contexts together. */
SARD_API sard_status sard_pool_profile(sard_pool *pool, char **json, sard_error *error);

/* Runs the model as the options say and on the CPU's plain kernels, with inputs as for sard_run. A
 * value's error is its largest difference over its largest finite magnitude. A floating-point value
 * agrees if that is within `tolerance`, and any other if it is equal. An output also agrees if
 * rounding steps and near ties explain its error, and "rounding" is then true. Disagreement is no
 * failure:
 *   "agrees": bool, "provider", "outputs": [VALUE],
 *   "node": null, or the first node that diverges: {"name", "operator", "values": [VALUE]}
 * where VALUE, to which "rounding" adds the number "error_without_rounding", is
 *   {"name", "agrees": bool, "rounding": bool, "error": number, or null for no bound, "detail"}. */
SARD_API sard_status sard_verify(const sard_source *source, const sard_options *options,
                                 const sard_tensor *const *inputs, size_t input_count,
                                 double tolerance, char **json, sard_error *error);

/* Works like sard_verify, and also sets `*agrees`. If `json` is NULL, no node is searched for. */
SARD_API sard_status sard_verify_agrees(const sard_source *source, const sard_options *options,
                                        const sard_tensor *const *inputs, size_t input_count,
                                        double tolerance, int *agrees, char **json,
                                        sard_error *error);

/* Compares two dense values on the host as sard_verify does, and gives a VALUE called `name`. */
SARD_API sard_status sard_tensor_compare(const char *name, const sard_tensor *got,
                                         const sard_tensor *wanted, double tolerance, char **json,
                                         sard_error *error);

/* Graphs ----------------------------------------------------------------------------------- */

/* A model's graph, for tools that show or analyse it. It never changes, and owns all that it points
 * to. Later releases may append fields to these structs. */
typedef struct sard_graph sard_graph;

typedef struct sard_value {
    size_t index; /* among its graph's values */
    const char *name;
    sard_kind kind;
    sard_type type;
    int rank;                      /* -1 when not known */
    const int64_t *shape;          /* -1 for a size that is not known */
    const char *const *axis_names; /* for such a size, the inputs' axis that it equals, or NULL */
    int is_constant;
    const sard_tensor *contents; /* of a constant of at most 64 real numbers; else NULL */
} sard_value;

typedef struct sard_attribute {
    const char *name;
    sard_type type;              /* of the contents, or the element type that it names */
    const sard_tensor *contents; /* rank 0 for a number or string, 1 for a list; or NULL */
    const sard_graph *subgraph;  /* its last inputs are the values that it takes from outside */
} sard_attribute;

/* The profiled calls that one step made of one kernel. */
typedef struct sard_kernel_time {
    const char *kernel, *provider;
    const double *seconds; /* in each of the main graph's `run_count` runs */
    size_t call_count;     /* in all the runs together, like `flops` */
    double flops;
} sard_kernel_time;

/* One node, or several fused ones, that run together. */
typedef struct sard_step {
    size_t index;                  /* among its graph's steps, in the order in which they run */
    const char *kernel, *provider; /* as in sard_model_describe */
    const char *fallback;          /* why a GPU leaves it to the host, or NULL */
    sard_type type;                /* of the activations that it works on */
    sard_type weight_type;         /* of its largest matrix or filter, if it has one */
    const sard_kernel_time *const *times; /* those of subgraphs belong to their own steps */
    size_t time_count;
} sard_step;

typedef struct sard_node {
    const char *name, *domain, *op_type;
    const char *source_op_type; /* of the file's node that has this name */
    const char *problem;        /* why Sard cannot run it, or NULL */
    const sard_step *step;      /* NULL in the graph of a source */
    /* An omitted input is NULL. The last inputs are the values that its subgraphs take. */
    const sard_value *const *inputs, *const *outputs;
    const sard_attribute *const *attributes;
    size_t input_count, output_count, attribute_count;
} sard_node;

struct sard_graph {
    const sard_node *const *nodes; /* in an order in which they could run */
    const sard_value *const *values, *const *inputs, *const *outputs;
    const char *const *output_names;
    const sard_step *const *steps;
    size_t node_count, value_count, input_count, output_count, step_count;
    /* The remaining fields are 0 in a subgraph. */
    const char *const *files; /* as sard_model_file gives them */
    size_t file_count;
    size_t run_count; /* of the profiled runs that the steps' times cover */
};

/* Gives the graph as the file has it, with functions inlined and Constant nodes as constants. The
 * model need not be runnable, but no shape is known after a node that has a problem. Shapes follow
 * from "shape:NAME" and "fix_axis:NAME" in `sizes`, which may be NULL. */
SARD_API sard_status sard_source_graph(const sard_source *source, const sard_options *options,
                                       const sard_options *sizes, sard_graph **result,
                                       sard_error *error);

/* Gives the optimised graph that the context runs, with its steps. Their times are those that
 * sard_context_profile would give now. The graph keeps the model's memory in use. */
SARD_API sard_status sard_context_graph(const sard_context *context, const sard_options *sizes,
                                        sard_graph **result, sard_error *error);

/* Takes a graph that one of those two functions gave, and not a subgraph. */
SARD_API void sard_graph_release(sard_graph *handle);

#ifdef __cplusplus
}
#endif

#endif
