/* `sard serve` turns its flags into the server's settings, and starts the server. */
#include "frontend/files.h"
#include "frontend/text.h"
#include "model/session.h"
#include "server/server.h"

#include <stdlib.h>
#include <string.h>

static bool is_within(const char *value, double least, double most) {
    char *end = NULL;
    double number = strtod(value, &end);
    return end != value && !*end && number >= least && number <= most;
}

static const char *check_port(const char *value) {
    return check_count(value) || !is_within(value, 0, 65535) ? "a number from 0 to 65535" : NULL;
}

static const char *check_limit(const char *value) {
    return check_count(value) || !is_within(value, 1, 1e6) ? "a number from 1 to 1000000" : NULL;
}

static const char *check_seconds(const char *value) {
    return is_within(value, 0.001, 1e6) ? NULL : "seconds, from 0.001 to 1000000";
}

static const char *check_wait(const char *value) {
    return is_within(value, 0, 1000) ? NULL : "seconds, from 0 to 1000";
}

static const char *check_control(const char *value) {
    return strcmp(value, "explicit") == 0 || strcmp(value, "none") == 0 ? NULL : "explicit or none";
}

/* The caller frees the source's list of names, after a failure too. */
static sard_status read_control(const arguments *given, repository_source *source,
                                sard_error *error) {
    const char *control = arguments_value(given, "--model-control");
    source->is_explicit = control && strcmp(control, "explicit") == 0;
    if (!(source->first_names = calloc(given->count + 1, sizeof *source->first_names)))
        return OUT_OF_MEMORY(error);
    size_t count = 0, position = 0;
    while ((source->first_names[count] = arguments_next(given, "--load-model", &position)))
        count++;
    if (count > 0 && !source->is_explicit)
        return fail(error, SARD_INVALID_ARGUMENT, "--load-model needs --model-control explicit");
    if (source->is_explicit && path_examine(source->path).kind == PATH_FILE)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "--model-control explicit needs a repository, but '%s' is a file",
                    source->path);
    return SARD_OK;
}

/* Leaves `*token` NULL when there is none. The caller frees it, after a failure too. */
static sard_status read_token(const arguments *given, char **token, sard_error *error) {
    static const char spaces[] = " \t\r\n";
    const char *path = arguments_value(given, "--token-file"), *variable = getenv("SARD_TOKEN");
    if (!path && !variable)
        return SARD_OK;
    file_contents contents = {0};
    sard_status status = path ? file_read_all(path, &contents, error) : SARD_OK;
    if (status == SARD_OK)
        status = path ? text_decode(contents.data, contents.size, token, error)
                      : text_decode(variable, strlen(variable), token, error);
    free(contents.data);
    if (status == SARD_OK) {
        const char *start = *token + strspn(*token, spaces);
        size_t length = strcspn(start, spaces);
        if (length == 0 || start[length + strspn(start + length, spaces)])
            status = fail(error, SARD_INVALID_ARGUMENT, "the token must be one word");
        memmove(*token, start, length);
        (*token)[length] = '\0';
    }
    if (status != SARD_OK)
        error_prefix(error, "%s", path ? path : "SARD_TOKEN");
    return status;
}

static peer_limits read_limits(const arguments *given, double deadline_seconds) {
    size_t body_mb = arguments_count(given, "--max-body-mb", 64);
    size_t total_mb = arguments_count(given, "--max-total-body-mb", 4 * body_mb);
    return (peer_limits){
        .max_connections = arguments_count(given, "--max-connections", 1024),
        .max_body = (body_mb < total_mb ? body_mb : total_mb) << 20,
        .max_total_body = total_mb << 20,
        .idle_seconds = arguments_number(given, "--idle-timeout", 60),
        .memory_wait_seconds = deadline_seconds,
        .shutdown_seconds = arguments_number(given, "--shutdown-timeout", 10),
    };
}

static sard_status run(const arguments *given, sard_error *error) {
    const char *host = arguments_value(given, "--host");
    char *token = NULL;
    sard_status status = read_token(given, &token, error);
    double deadline_seconds = arguments_number(given, "--deadline", 60);
    server_settings settings = {
        .source = {.path = model_path(given),
                   .options = given->options,
                   .defaults = {.queue_limit = arguments_count(given, "--max-queue", 128),
                                .workers = arguments_count(given, "--workers", 1),
                                .max_batch = (int64_t)arguments_count(given, "--max-batch", 1),
                                .max_wait = arguments_number(given, "--max-wait", 0),
                                .has_independent_rows =
                                    arguments_value(given, "--independent-rows") != NULL}},
        .host = host ? host : "127.0.0.1",
        .port = arguments_count(given, "--port", 8000),
        .grpc_port = arguments_count(given, "--grpc-port", 0),
        .has_grpc = arguments_value(given, "--grpc-port") != NULL,
        .token = token,
        .limits = read_limits(given, deadline_seconds),
        .deadline_seconds = deadline_seconds,
    };
    if (status == SARD_OK)
        status = read_control(given, &settings.source, error);
    if (status == SARD_OK)
        status = server_run(&settings, error);
    free(settings.source.first_names);
    free(token);
    return status;
}

static const flag flags[] = {
    {"--host", "ADDRESS", "Where to listen (default 127.0.0.1)"},
    {"--port", "N", "The port for HTTP (default 8000; 0 takes a free one)", check_port},
    {"--grpc-port", "N", "Serve gRPC too, on this port (Triton uses 8001)", check_port},
    {"--model-control", "MODE", "With explicit, clients load and unload models (default none)",
     check_control},
    {"--load-model", "NAME", "In that mode, load this model at the start, or '*'; repeatable"},
    {"--token-file", "FILE", "Require this bearer token (or set SARD_TOKEN)"},
    {"--workers", "N", "Requests that each model runs at once (default 1)", check_limit},
    {"--max-batch", "ROWS", "Join requests, if the model's rows are independent", check_limit},
    {"--independent-rows", NULL, "Join them even where Sard cannot prove that"},
    {"--max-wait", "SECONDS", "How long a request waits for others to join (default 0)",
     check_wait},
    {"--max-queue", "N", "Waiting requests for each model (default 128)", check_limit},
    {"--max-connections", "N", "Open connections (default 1024)", check_limit},
    {"--max-body-mb", "N", "The largest request body (default 64)", check_limit},
    {"--max-total-body-mb", "N", "Memory for all bodies (default 4 times the largest)",
     check_limit},
    {"--idle-timeout", "SECONDS", "Close a silent connection (default 60)", check_seconds},
    {"--deadline", "SECONDS", "Time for a request to wait and run (default 60)", check_seconds},
    {"--shutdown-timeout", "SECONDS", "Time for uploads to finish at SIGTERM (default 10)",
     check_seconds},
    {0},
};

const command command_serve = {
    .name = "serve",
    .summary = "Serve models over HTTP and gRPC, for Triton and KServe clients",
    .usage = "MODEL|REPOSITORY [--host ADDRESS] [--port N] [--grpc-port N]",
    .details = "A repository is a folder of NAME/VERSION/model.onnx or model.sard,\n"
               "with Triton's NAME/config.pbtxt if there is one.\n"
               "SIGHUP loads what has changed. SIGTERM finishes the requests under way.\n",
    .example = "sard serve model.onnx --port 8000",
    .flags = flags,
    .operands = {"MODEL"},
    .model_flags = model_flags,
    .run = run,
};
