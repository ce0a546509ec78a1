/* A step kind that nearly fuses a node says why it did not, at debug level. */
#ifndef FUSE_DECLINE_H
#define FUSE_DECLINE_H

#include "plan/prepare/prepare.h"

/* Logs "KIND declined OPERATOR 'NODE': REASON" and returns SARD_OK. Call it only for a near miss,
 * and not for a node that is simply of another kind. */
sard_status decline_fusion(const char *kind, const node *n, const char *reason);

/* preparer_follower for a node that passes `is_wanted`. If there is such a reader, but something
 * else needs `v` too, this logs the fact and returns NULL. */
node *fusible_reader(const preparer *p, const char *kind, const value *v,
                     bool (*is_wanted)(const node *n));

#endif
