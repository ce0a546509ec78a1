#include "server/replies.h"

#include "frontend/json_document.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void reply_json(http_connection *client, int status, json_t *owned) {
    char *text = json_dumps(owned, JSON_COMPACT);
    json_decref(owned);
    connection_reply(client, status, "application/json", text, text ? strlen(text) : 0);
}

void reply_error(http_connection *client, int status, const char *format, ...) {
    char message[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    reply_json(client, status, json_pack("{so}", "error", document_text(message)));
}
