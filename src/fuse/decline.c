#include "fuse/decline.h"

#include "base/log.h"

sard_status decline_fusion(const char *kind, const node *n, const char *reason) {
    log_message(SARD_LOG_DEBUG, "%s declined %s '%s': %s", kind, n->op_type, n->name, reason);
    return SARD_OK;
}

node *fusible_reader(const preparer *p, const char *kind, const value *v,
                     bool (*is_wanted)(const node *n)) {
    node *wanted = NULL;
    const char *reason = "its input has another reader";
    for (const use *reading = v->uses; p->fuses && reading; reading = reading->next) {
        if (reading->reader == reading->reader->owner->results)
            reason = "its input is an output of the graph";
        else if (preparer_is_free(p, reading->reader) && is_wanted(reading->reader))
            wanted = reading->reader;
    }
    if (!wanted || v->use_count == 1)
        return wanted;
    decline_fusion(kind, wanted, reason);
    return NULL;
}
