#include "session/load/unsupported.h"

#include "base/text.h"
#include "ops/core/registry.h"

#include <string.h>

void find_unsupported(const graph *g, unsupported_function *report, void *user) {
    for (const node *n = g->first; n; n = n->next) {
        if (!op_find_for(n))
            report(user, n);
        for (int i = 0; node_subgraph(n, i); i++)
            find_unsupported(node_subgraph(n, i), report, user);
    }
}

typedef struct missing_list {
    const node *first_of_each[8];
    int count;
    bool has_more;
} missing_list;

static void note_missing(void *user, const node *n) {
    missing_list *missing = user;
    for (int i = 0; i < missing->count; i++)
        if (strcmp(missing->first_of_each[i]->op_type, n->op_type) == 0 &&
            strcmp(missing->first_of_each[i]->domain, n->domain) == 0)
            return;
    if (missing->count < (int)COUNT_OF(missing->first_of_each))
        missing->first_of_each[missing->count++] = n;
    else
        missing->has_more = true;
}

sard_status check_supported(const module *unit, sard_error *error) {
    missing_list missing = {0};
    find_unsupported(unit->main, note_missing, &missing);
    if (missing.count == 0)
        return SARD_OK;
    text list = {0};
    text_format(&list, "unsupported operator%s: ", missing.count > 1 ? "s" : "");
    for (int i = 0; i < missing.count; i++) {
        const node *n = missing.first_of_each[i];
        text_format(&list, "%s%s%s%s (node '%s')", i ? ", " : "", n->domain,
                    n->domain[0] ? "." : "", n->op_type, n->name);
    }
    text_format(&list, "%s", missing.has_more ? " and more" : "");
    text_format(&list, "; a custom operator needs its plugin: pass the library with --plugin, the "
                       "option \"plugin\", or register_custom_ops_library in Python");
    return text_fail(&list, SARD_UNSUPPORTED, error);
}
