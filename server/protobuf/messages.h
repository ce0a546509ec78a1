/* The messages of the Open Inference Protocol and of Triton's extensions. Each has only the fields
 * that Sard reads or writes. */
#ifndef SERVER_PROTOBUF_MESSAGES_H
#define SERVER_PROTOBUF_MESSAGES_H

#include "server/protobuf/schema.h"

/* The message of config.pbtxt. */
extern const proto_definition model_config_message;

typedef struct proto_call {
    proto_definition request, response;
} proto_call;

extern const proto_call server_live_messages, server_ready_messages, server_metadata_messages,
    model_ready_messages, model_metadata_messages, model_config_messages, model_statistics_messages,
    model_infer_messages, model_stream_messages, repository_index_messages, model_load_messages,
    model_unload_messages;

/* The field numbers of inference, for the code that reads and writes those messages directly. */
enum {
    INFER_MODEL_NAME = 1, /* These three are the same in a request and a response. */
    INFER_MODEL_VERSION = 2,
    INFER_ID = 3,
    REQUEST_PARAMETERS = 4,
    REQUEST_INPUTS = 5,
    REQUEST_OUTPUTS = 6,
    REQUEST_RAW_CONTENTS = 7,
    RESPONSE_OUTPUTS = 5,
    RESPONSE_RAW_CONTENTS = 6,
    STREAM_ERROR_MESSAGE = 1,
    STREAM_RESPONSE = 2,

    PORT_NAME = 1,
    PORT_DATATYPE = 2,
    PORT_SHAPE = 3,
    PORT_PARAMETERS = 4,
    PORT_CONTENTS = 5,
    WANTED_PARAMETERS = 2,

    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    PARAMETER_INT64 = 2,
    PARAMETER_UINT64 = 5,

    CONTENTS_BOOL = 1,
    CONTENTS_INT = 2,
    CONTENTS_INT64 = 3,
    CONTENTS_UINT = 4,
    CONTENTS_UINT64 = 5,
    CONTENTS_FP32 = 6,
    CONTENTS_FP64 = 7,
    CONTENTS_BYTES = 8
};

#endif
