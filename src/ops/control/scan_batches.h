/* In opset 8, every input and output of Scan has a leading batch axis, and the first input, which
 * may be left out, holds each sample's length. */
#ifndef OPS_CONTROL_SCAN_BATCHES_H
#define OPS_CONTROL_SCAN_BATCHES_H

#include "ops/core/builder.h"

/* Makes such a node a Scan over the batch, whose body scans one sample. */
sard_status scan_upgrade_batches(builder *b, node *n);

#endif
