/* Finds and loads the libraries of NVIDIA's that the user may have installed. */
#ifndef GPU_CUDA_LIBRARIES_H
#define GPU_CUDA_LIBRARIES_H

#include "base/error.h"

typedef struct vendor_file {
    const char *name;
    const char *wheel_folder; /* where pip puts it, from site-packages */
    const char *parts; /* how the names start of the files beside it that it needs, or NULL */
} vendor_file;

/* Set the fields up to `table`. */
typedef struct vendor_library {
    const char *name;
    const vendor_file *files; /* best first, ending with one that has no name */
    const char *const *symbols;
    void *table;
    bool was_tried, works;
    sard_error reason; /* why it does not work */
} vendor_library;

extern vendor_library cublaslt_library, cudnn_library;

/* Loads the library on the first call, and logs why if it is missing or too old. It prefers a copy
 * that the process has loaded, then pip's beside Sard's own package, and then the loader's. */
bool vendor_library_open(vendor_library *library);

#endif
