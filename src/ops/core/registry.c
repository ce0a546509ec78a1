#include "ops/core/registry.h"

#include <string.h>

const op_definition *const all_operators[] = {
#define OPERATOR(name) &op_##name,
#include "ops/list.h"
#undef OPERATOR
    NULL,
};

const op_definition *op_find(const char *domain, const char *name) {
    for (const op_definition *const *entry = all_operators; *entry; entry++) {
        const op_definition *op = *entry;
        if (op->name[0] == name[0] && strcmp(op->name, name) == 0 &&
            strcmp(op->domain ? op->domain : "", domain) == 0)
            return op;
    }
    return NULL;
}

const op_definition *op_find_added(const module *unit, const char *domain, const char *name) {
    for (const added_operator *added = unit->added_operators; added; added = added->next)
        if (strcmp(added->definition.name, name) == 0 &&
            strcmp(added->definition.domain, domain) == 0)
            return &added->definition;
    return NULL;
}

const op_definition *op_find_for(const node *n) {
    const op_definition *added = op_find_added(n->owner->module, n->domain, n->op_type);
    return added ? added : op_find(n->domain, n->op_type);
}
