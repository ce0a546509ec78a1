#include "server/protobuf/messages.h"

#define ONE(type, name, number)                                                                    \
    { name, number, PROTO_##type, PROTO_SINGLE }
#define MANY(type, name, number)                                                                   \
    { name, number, PROTO_##type, PROTO_REPEATED }
#define CHOICE(values, name, number)                                                               \
    { name, number, PROTO_ENUM, PROTO_SINGLE, &(values) }
#define PART(message, name, number)                                                                \
    { name, number, PROTO_MESSAGE, PROTO_SINGLE, &(message) }
#define PARTS(message, name, number)                                                               \
    { name, number, PROTO_MESSAGE, PROTO_REPEATED, &(message) }
#define MAP(message, name, number)                                                                 \
    { name, number, PROTO_MESSAGE, PROTO_MAP, &(message) }
#define EMPTY(title) PROTO_DEFINE(title, {0})
#define ABOUT_A_MODEL(title) PROTO_DEFINE(title, ONE(STRING, "name", 1), ONE(STRING, "version", 2))

// clang-format off

/* Configuration */

static const proto_definition data_type = PROTO_DEFINE("DataType",
    {"TYPE_INVALID", 0}, {"TYPE_BOOL", 1}, {"TYPE_UINT8", 2}, {"TYPE_UINT16", 3},
    {"TYPE_UINT32", 4}, {"TYPE_UINT64", 5}, {"TYPE_INT8", 6}, {"TYPE_INT16", 7}, {"TYPE_INT32", 8},
    {"TYPE_INT64", 9}, {"TYPE_FP16", 10}, {"TYPE_FP32", 11}, {"TYPE_FP64", 12},
    {"TYPE_STRING", 13}, {"TYPE_BF16", 14});
static const proto_definition format = PROTO_DEFINE("Format",
    {"FORMAT_NONE", 0}, {"FORMAT_NHWC", 1}, {"FORMAT_NCHW", 2});
static const proto_definition reshape = PROTO_DEFINE("ModelTensorReshape", MANY(INT64, "shape", 1));

static const proto_definition input = PROTO_DEFINE("ModelInput",
    ONE(STRING, "name", 1),
    CHOICE(data_type, "data_type", 2),
    CHOICE(format, "format", 3),
    MANY(INT64, "dims", 4),
    PART(reshape, "reshape", 5),
    ONE(BOOL, "is_shape_tensor", 6),
    ONE(BOOL, "allow_ragged_batch", 7),
    ONE(BOOL, "optional", 8),
    ONE(BOOL, "is_non_linear_format_io", 9));

static const proto_definition output = PROTO_DEFINE("ModelOutput",
    ONE(STRING, "name", 1),
    CHOICE(data_type, "data_type", 2),
    MANY(INT64, "dims", 3),
    ONE(STRING, "label_filename", 4),
    PART(reshape, "reshape", 5),
    ONE(BOOL, "is_shape_tensor", 6),
    ONE(BOOL, "is_non_linear_format_io", 7));

static const proto_definition latest = PROTO_DEFINE("Latest", ONE(UINT32, "num_versions", 1));
static const proto_definition all = EMPTY("All");
static const proto_definition specific = PROTO_DEFINE("Specific", MANY(INT64, "versions", 1));
static const proto_definition version_policy = PROTO_DEFINE("ModelVersionPolicy",
    PART(latest, "latest", 1),
    PART(all, "all", 2),
    PART(specific, "specific", 3));

static const proto_definition instance_group = PROTO_DEFINE("ModelInstanceGroup",
    ONE(STRING, "name", 1),
    ONE(INT32, "count", 2));

static const proto_definition queue_policy = PROTO_DEFINE("ModelQueuePolicy",
    ONE(UINT32, "max_queue_size", 4));
static const proto_definition dynamic_batching = PROTO_DEFINE("ModelDynamicBatching",
    ONE(UINT64, "max_queue_delay_microseconds", 2),
    PART(queue_policy, "default_queue_policy", 6));

static const proto_definition model_parameter = PROTO_DEFINE("ModelParameter",
    ONE(STRING, "string_value", 1));
static const proto_definition transaction_policy = PROTO_DEFINE("ModelTransactionPolicy",
    ONE(BOOL, "decoupled", 1));

const proto_definition model_config_message = PROTO_DEFINE("ModelConfig",
    ONE(STRING, "name", 1),
    ONE(STRING, "platform", 2),
    PART(version_policy, "version_policy", 3),
    ONE(INT32, "max_batch_size", 4),
    PARTS(input, "input", 5),
    PARTS(output, "output", 6),
    PARTS(instance_group, "instance_group", 7),
    ONE(STRING, "default_model_filename", 8),
    PART(dynamic_batching, "dynamic_batching", 11),
    MAP(model_parameter, "parameters", 14),
    ONE(STRING, "backend", 17),
    PART(transaction_policy, "model_transaction_policy", 19));

const proto_call model_config_messages = {
    ABOUT_A_MODEL("ModelConfigRequest"),
    PROTO_DEFINE("ModelConfigResponse", PART(model_config_message, "config", 1))};

/* Health and metadata */

const proto_call server_live_messages = {
    EMPTY("ServerLiveRequest"),
    PROTO_DEFINE("ServerLiveResponse", ONE(BOOL, "live", 1))};

const proto_call server_ready_messages = {
    EMPTY("ServerReadyRequest"),
    PROTO_DEFINE("ServerReadyResponse", ONE(BOOL, "ready", 1))};

const proto_call model_ready_messages = {
    ABOUT_A_MODEL("ModelReadyRequest"),
    PROTO_DEFINE("ModelReadyResponse", ONE(BOOL, "ready", 1))};

const proto_call server_metadata_messages = {
    EMPTY("ServerMetadataRequest"),
    PROTO_DEFINE("ServerMetadataResponse",
        ONE(STRING, "name", 1),
        ONE(STRING, "version", 2),
        MANY(STRING, "extensions", 3))};

#define PORT_FIELDS                                                                                \
    ONE(STRING, "name", PORT_NAME),                                                                \
    ONE(STRING, "datatype", PORT_DATATYPE),                                                        \
    MANY(INT64, "shape", PORT_SHAPE)

static const proto_definition tensor_metadata = PROTO_DEFINE("TensorMetadata", PORT_FIELDS);

const proto_call model_metadata_messages = {
    ABOUT_A_MODEL("ModelMetadataRequest"),
    PROTO_DEFINE("ModelMetadataResponse",
        ONE(STRING, "name", 1),
        MANY(STRING, "versions", 2),
        ONE(STRING, "platform", 3),
        PARTS(tensor_metadata, "inputs", 4),
        PARTS(tensor_metadata, "outputs", 5))};

/* Inference */

static const proto_definition parameter = PROTO_DEFINE("InferParameter",
    ONE(BOOL, "bool_param", 1),
    ONE(INT64, "int64_param", PARAMETER_INT64),
    ONE(STRING, "string_param", 3),
    ONE(DOUBLE, "double_param", 4),
    ONE(UINT64, "uint64_param", PARAMETER_UINT64));

static const proto_definition contents = PROTO_DEFINE("InferTensorContents",
    MANY(BOOL, "bool_contents", CONTENTS_BOOL),
    MANY(INT32, "int_contents", CONTENTS_INT),
    MANY(INT64, "int64_contents", CONTENTS_INT64),
    MANY(UINT32, "uint_contents", CONTENTS_UINT),
    MANY(UINT64, "uint64_contents", CONTENTS_UINT64),
    MANY(FLOAT, "fp32_contents", CONTENTS_FP32),
    MANY(DOUBLE, "fp64_contents", CONTENTS_FP64),
    MANY(BYTES, "bytes_contents", CONTENTS_BYTES));

static const proto_definition tensor = PROTO_DEFINE("InferTensor",
    PORT_FIELDS,
    MAP(parameter, "parameters", PORT_PARAMETERS),
    PART(contents, "contents", PORT_CONTENTS));

static const proto_definition wanted = PROTO_DEFINE("InferRequestedOutputTensor",
    ONE(STRING, "name", PORT_NAME),
    MAP(parameter, "parameters", WANTED_PARAMETERS));

#define INFER_FIELDS                                                                               \
    ONE(STRING, "model_name", INFER_MODEL_NAME),                                                   \
    ONE(STRING, "model_version", INFER_MODEL_VERSION),                                             \
    ONE(STRING, "id", INFER_ID)

static const proto_field infer_request_fields[] = {
    INFER_FIELDS,
    MAP(parameter, "parameters", REQUEST_PARAMETERS),
    PARTS(tensor, "inputs", REQUEST_INPUTS),
    PARTS(wanted, "outputs", REQUEST_OUTPUTS),
    MANY(BYTES, "raw_input_contents", REQUEST_RAW_CONTENTS),
    {0}};

const proto_call model_infer_messages = {
    {"ModelInferRequest", infer_request_fields},
    PROTO_DEFINE("ModelInferResponse",
        INFER_FIELDS,
        PARTS(tensor, "outputs", RESPONSE_OUTPUTS),
        MANY(BYTES, "raw_output_contents", RESPONSE_RAW_CONTENTS))};

const proto_call model_stream_messages = {
    {"ModelInferRequest", infer_request_fields},
    PROTO_DEFINE("ModelStreamInferResponse",
        ONE(STRING, "error_message", STREAM_ERROR_MESSAGE),
        PART(model_infer_messages.response, "infer_response", STREAM_RESPONSE))};

/* Statistics */

static const proto_definition duration = PROTO_DEFINE("StatisticDuration",
    ONE(UINT64, "count", 1),
    ONE(UINT64, "ns", 2));

static const proto_definition infer_statistics = PROTO_DEFINE("InferStatistics",
    PART(duration, "success", 1),
    PART(duration, "fail", 2),
    PART(duration, "queue", 3),
    PART(duration, "compute_input", 4),
    PART(duration, "compute_infer", 5),
    PART(duration, "compute_output", 6),
    PART(duration, "cache_hit", 7),
    PART(duration, "cache_miss", 8));

static const proto_definition batch_statistics = PROTO_DEFINE("InferBatchStatistics",
    ONE(UINT64, "batch_size", 1),
    PART(duration, "compute_input", 2),
    PART(duration, "compute_infer", 3),
    PART(duration, "compute_output", 4));

static const proto_definition model_statistics = PROTO_DEFINE("ModelStatistics",
    ONE(STRING, "name", 1),
    ONE(STRING, "version", 2),
    ONE(UINT64, "last_inference", 3),
    ONE(UINT64, "inference_count", 4),
    ONE(UINT64, "execution_count", 5),
    PART(infer_statistics, "inference_stats", 6),
    PARTS(batch_statistics, "batch_stats", 7));

const proto_call model_statistics_messages = {
    ABOUT_A_MODEL("ModelStatisticsRequest"),
    PROTO_DEFINE("ModelStatisticsResponse", PARTS(model_statistics, "model_stats", 1))};

/* The repository */

static const proto_definition model_index = PROTO_DEFINE("ModelIndex",
    ONE(STRING, "name", 1),
    ONE(STRING, "version", 2),
    ONE(STRING, "state", 3),
    ONE(STRING, "reason", 4));

const proto_call repository_index_messages = {
    PROTO_DEFINE("RepositoryIndexRequest",
        ONE(STRING, "repository_name", 1),
        ONE(BOOL, "ready", 2)),
    PROTO_DEFINE("RepositoryIndexResponse", PARTS(model_index, "models", 1))};

static const proto_definition repository_parameter = PROTO_DEFINE("ModelRepositoryParameter",
    ONE(BOOL, "bool_param", 1),
    ONE(INT64, "int64_param", 2),
    ONE(STRING, "string_param", 3),
    ONE(BYTES, "bytes_param", 4));

static const proto_field control_request_fields[] = {
    ONE(STRING, "repository_name", 1),
    ONE(STRING, "model_name", 2),
    MAP(repository_parameter, "parameters", 3),
    {0}};

/* Triton's responses are empty, and its clients pass over these fields, which are KServe's. */
const proto_call model_load_messages = {
    {"RepositoryModelLoadRequest", control_request_fields},
    PROTO_DEFINE("RepositoryModelLoadResponse",
        ONE(STRING, "model_name", 1),
        ONE(BOOL, "isLoaded", 2))};

const proto_call model_unload_messages = {
    {"RepositoryModelUnloadRequest", control_request_fields},
    PROTO_DEFINE("RepositoryModelUnloadResponse",
        ONE(STRING, "model_name", 1),
        ONE(BOOL, "isUnloaded", 2))};

// clang-format on
