#include "onnxruntime/operators/domains.h"

#include "base/os/library.h"
#include "onnxruntime/session/session_options.h"

#include <string.h>

OrtStatus *CreateCustomOpDomain(const char *name, OrtCustomOpDomain **result) {
    NEED(name, result);
    OrtCustomOpDomain *domain = memory_allocate_zeroed(NULL, sizeof *domain);
    if (!domain)
        return status_memory();
    domain->references = 1;
    OrtStatus *status = text_replace(&domain->name, strcmp(name, "ai.onnx") == 0 ? "" : name);
    if (status)
        ReleaseCustomOpDomain(domain);
    else
        *result = domain;
    return status;
}

void ReleaseCustomOpDomain(OrtCustomOpDomain *domain) {
    if (!domain || atomic_fetch_sub(&domain->references, 1) != 1)
        return;
    memory_free(domain->name);
    memory_free(domain->kernels);
    memory_free(domain);
}

OrtStatus *CustomOpDomain_Add(OrtCustomOpDomain *domain, const OrtCustomOp *kernel) {
    NEED(domain, kernel);
    const OrtCustomOp **kernels = memory_reserve(NULL, domain->kernels, &domain->capacity,
                                                 domain->count + 1, sizeof(OrtCustomOp *));
    if (!kernels)
        return status_memory();
    domain->kernels = kernels;
    kernels[domain->count++] = kernel;
    return NULL;
}

OrtStatus *AddCustomOpDomain(OrtSessionOptions *options, OrtCustomOpDomain *domain) {
    NEED(options, domain);
    domain_list *list = &options->domains;
    OrtCustomOpDomain **items = memory_reserve(NULL, list->items, &list->capacity, list->count + 1,
                                               sizeof(OrtCustomOpDomain *));
    if (!items)
        return status_memory();
    list->items = items;
    items[list->count++] = domain;
    domain->references++;
    return NULL;
}

void domains_truncate(domain_list *list, size_t count) {
    while (list->count > count)
        ReleaseCustomOpDomain(list->items[--list->count]);
    if (count == 0) {
        memory_free(list->items);
        *list = (domain_list){0};
    }
}

/* Libraries ---------------------------------------------------------------------------------- */

typedef struct registration {
    OrtSessionOptions *options;
    custom_operators_entry *entry;
} registration;

static OrtStatus *call_entry(void *argument) {
    const registration *asked = argument;
    return asked->entry(asked->options, &api_base);
}

OrtStatus *domains_register(OrtSessionOptions *options, custom_operators_entry *entry) {
    size_t earlier = options->domains.count;
    OrtStatus *status = status_catching(call_entry, &(registration){options, entry});
    if (status)
        domains_truncate(&options->domains, earlier);
    return status;
}

/* As in ONNX Runtime, the system's folders are searched for a bare name. */
static sard_status open_library(const char *path, plugin_entries *entries, sard_error *error) {
    file *regular = NULL;
    if (path_name(path) != path)
        TRY(file_open(path, &regular, error));
    file_close(regular);
    return plugin_open(path, entries, error);
}

static OrtStatus *register_library(OrtSessionOptions *options, const char *path) {
    plugin_entries entries;
    sard_error error;
    if (open_library(path, &entries, &error) != SARD_OK)
        return status_format(ORT_FAIL, "the library '%s': %s", path, error.message);
    return entries.sard ? pairs_put(&options->plugins, library_path(&entries.sard), "")
                        : domains_register(options, entries.onnxruntime);
}

OrtStatus *RegisterCustomOpsLibrary_V2(OrtSessionOptions *options, const ORTCHAR_T *path) {
    NEED(options, path);
    DECODE_PATH(decoded, path);
    return register_library(options, decoded);
}

OrtStatus *RegisterCustomOpsLibrary(OrtSessionOptions *options, const char *path, void **handle) {
    NEED(handle);
    *handle = NULL;
    NEED(options, path);
    CHECK(register_library(options, path));
    *handle = library_share(path);
    return NULL;
}

OrtStatus *RegisterCustomOpsUsingFunction(OrtSessionOptions *options, const char *name) {
    NEED(options, name);
    custom_operators_entry *entry = (custom_operators_entry *)library_find_global(name);
    if (!entry)
        return status_format(ORT_FAIL, "the process has no function '%s'", name);
    return domains_register(options, entry);
}
