/* The public functions that give a model's graph. */
#include "session/graph/graphs.h"

#include "api/require.h"
#include "session/graph/snapshot.h"

sard_status sard_source_graph(const sard_source *source, const sard_options *options,
                              const sard_options *sizes, sard_graph **result, sard_error *error) {
    REQUIRE(source);
    REQUIRE(result);
    opened_source opened;
    sard_status status = source_open(source, options, &opened, error);
    if (status == SARD_OK)
        status = source_graph(&opened, sizes, result, error);
    source_close(&opened);
    return status;
}

sard_status sard_context_graph(const sard_context *context, const sard_options *sizes,
                               sard_graph **result, sard_error *error) {
    REQUIRE(context);
    REQUIRE(result);
    return context_graph(context, sizes, result, error);
}

void sard_graph_release(sard_graph *handle) {
    snapshot_destroy((snapshot *)handle);
}
