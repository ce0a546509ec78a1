#include "classify/sheet.h"

#include "frontend/failure.h"
#include "frontend/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    THUMBNAIL_SIZE = 200,
    TINY_SIZE = 64 /* a picture this small is shown with sharp pixels */
};

/* The summary is written last, and `order` shows it above the cards. */
static const char style[] =
    ":root{color-scheme:light dark;--line:#8884;--right:#1a8f4c;--wrong:#d8402f}\n"
    "body{display:flex;flex-direction:column;margin:24px;font:14px/1.45 system-ui,sans-serif}\n"
    "h1{order:-2;margin:0;font-size:22px;overflow-wrap:anywhere}\n"
    ".summary{order:-1;margin:4px 0 20px;font-size:16px}\n"
    "main{display:grid;gap:16px;grid-template-columns:repeat(auto-fill,minmax(200px,1fr))}\n"
    "figure{margin:0;border:2px solid var(--line);border-radius:8px;overflow:hidden}\n"
    ".right{border-color:var(--right)}.right b{color:var(--right)}\n"
    ".wrong,.failed{border-color:var(--wrong)}.wrong b,.failed b{color:var(--wrong)}\n"
    ".failed{border-style:dashed}\n"
    "img{display:block;width:100%;height:200px;object-fit:contain;background:#8882}\n"
    ".tiny{image-rendering:pixelated}\n"
    "figcaption{padding:8px 10px;overflow-wrap:anywhere}\n"
    "ol{margin:4px 0;padding:0;list-style:none}\n"
    "li{display:flex;justify-content:space-between;gap:8px;margin:2px 0;padding:0 4px;"
    "background:linear-gradient(90deg,#48f5 var(--share),transparent 0)}\n"
    "li span+span{flex:none;font-variant-numeric:tabular-nums}\n"
    "small{display:block;opacity:.7}\n";

static void put_text(FILE *stream, const char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        const char *start = text;
        int32_t code = utf8_next(&text, end);
        if (code < ' ')
            fprintf(stream, "&#%d;", REPLACEMENT_CHARACTER);
        else if (code < 0x80 && strchr("&<>\"'", code))
            fprintf(stream, "&#%d;", code);
        else
            fwrite(start, 1, (size_t)(text - start), stream);
    }
}

static void put_element(FILE *stream, const char *before, const char *text, const char *after) {
    fputs(before, stream);
    put_text(stream, text);
    fputs(after, stream);
}

static void put_base64(FILE *stream, const uint8_t *data, size_t size) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t start = 0; start < size; start += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (start + i < size ? data[start + i] : 0U);
        for (size_t i = 0; i < 4; i++)
            fputc(start + i <= size ? alphabet[group >> (18 - 6 * i) & 63] : '=', stream);
    }
}

sard_status sheet_thumbnail(const image *picture, image *result, sard_error *error) {
    double scale = fmin(THUMBNAIL_SIZE / fmax(picture->width, picture->height), 1);
    image_window whole = {.width = (int)fmax(round(picture->width * scale), 1),
                          .height = (int)fmax(round(picture->height * scale), 1)};
    return image_resize(picture, whole.width, whole.height, whole, result, error);
}

void sheet_begin(FILE *stream, const char *title) {
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n",
          stream);
    put_element(stream, "<title>", title, "</title>\n");
    fprintf(stream, "<style>\n%s</style>\n", style);
    put_element(stream, "<h1>", title, "</h1>\n<main>\n");
}

static sard_status put_thumbnail(FILE *stream, const image *thumbnail, sard_error *error) {
    uint8_t *data = NULL;
    size_t size = 0;
    TRY(image_encode_jpeg(thumbnail, &data, &size, error));
    bool is_tiny = thumbnail->width <= TINY_SIZE && thumbnail->height <= TINY_SIZE;
    fprintf(stream, "<img alt=\"\"%s src=\"data:image/jpeg;base64,",
            is_tiny ? " class=\"tiny\"" : "");
    put_base64(stream, data, size);
    fputs("\">", stream);
    free(data);
    return SARD_OK;
}

static void put_predictions(FILE *stream, const picture_result *result) {
    if (result->is_correct)
        fputs("<b>&#10003; Right</b>", stream);
    else if (result->expected)
        put_element(stream, "<b>&#10007; Wrong: expected ", result->expected->name, "</b>");
    fputs("<ol>", stream);
    for (size_t i = 0; i < result->top_count; i++) {
        double percent = 100 * result->top[i].probability;
        fprintf(stream, "<li style=\"--share:%.1f%%\">", percent);
        put_element(stream, "<span>", result->labels->items[result->top[i].index].name, "</span>");
        fprintf(stream, "<span>%.1f%%</span></li>", percent);
    }
    fputs("</ol>", stream);
}

sard_status sheet_add(FILE *stream, const picture_result *result, const image *thumbnail,
                      sard_error *error) {
    const char *verdict = result->is_correct ? "right" : result->expected ? "wrong" : "unlabelled";
    fprintf(stream, "<figure class=\"%s\">", result->problem ? "failed" : verdict);
    if (thumbnail->pixels)
        TRY(put_thumbnail(stream, thumbnail, error));
    fputs("<figcaption>", stream);
    if (result->problem)
        put_element(stream, "<b>Failed: ", result->problem, "</b>");
    else
        put_predictions(stream, result);
    put_element(stream, "<small>", result->path, "</small></figcaption></figure>\n");
    return SARD_OK;
}

void sheet_end(FILE *stream, const tally *totals) {
    put_element(stream, "</main>\n<p class=\"summary\">", tally_format(totals).text,
                "</p>\n</html>\n");
}
