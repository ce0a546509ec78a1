#include "server/http/replies.h"

#include "frontend/json_document.h"

#include <event2/buffer.h>
#include <stdarg.h>
#include <stdio.h>

static int add_text(const char *text, size_t size, void *content) {
    return evbuffer_add(content, text, size);
}

void reply_json(http_connection *client, int status, json_t *owned) {
    struct evbuffer *content = evbuffer_new();
    bool is_whole = content && json_dump_callback(owned, add_text, content, JSON_COMPACT) == 0;
    connection_reply(client, status, "application/json", is_whole ? content : NULL);
    if (content)
        evbuffer_free(content);
    json_decref(owned);
}

void reply_error(http_connection *client, int status, const char *format, ...) {
    char message[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    reply_json(client, status, json_pack("{so}", "error", document_text(message)));
}

void reply_outcome(peer *client, int status, const char *message) {
    if (status == STATUS_OK)
        reply_json((http_connection *)client, status, json_object());
    else
        reply_error((http_connection *)client, status, "%s", message);
}
