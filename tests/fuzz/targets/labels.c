#include "formats/labels.h"
#include "formats.h"
#include "support/text.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    label_list labels;
    sard_error error;
    if (labels_read(data, size, &labels, &error) != SARD_OK)
        return 0;
    for (size_t i = 0; i < labels.count; i++) {
        EXPECT(utf8_is_valid(labels.items[i].name, strlen(labels.items[i].name)));
        label_matches(&labels.items[i], labels.items[0].name);
    }
    labels_free(&labels);
    return 0;
}
