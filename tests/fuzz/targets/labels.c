#include "classify/labels.h"
#include "formats.h"
#include "frontend/text.h"

#include <stdlib.h>
#include <string.h>

static void parse(const char *text, size_t class_count) {
    label_list labels;
    sard_error error;
    if (labels_parse(text, class_count, &labels, &error) != SARD_OK)
        return;
    EXPECT(labels.count == class_count);
    for (size_t i = 0; i < labels.count; i++) {
        EXPECT(utf8_is_valid(labels.items[i].name, strlen(labels.items[i].name)));
        label_matches(&labels.items[i], labels.items[0].name);
    }
    labels_free(&labels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = NULL;
    sard_error error;
    if (text_convert(size > 0 && data[0] == 0xFF ? "UTF-16" : "UTF-8", data, size, &text, &error) !=
        SARD_OK)
        return 0;
    static const size_t class_counts[] = {2, 3, 10};
    for (size_t i = 0; i < sizeof class_counts / sizeof *class_counts; i++)
        parse(text, class_counts[i]);
    free(text);
    return 0;
}
