/* Buffers in a device's memory, and the pools that keep them for later runs. Allocating and freeing
 * there takes as long as a small model's whole run, and freeing may wait for every stream.
 *
 * A pool serves one stream, whose order protects a buffer that its queued work still uses. Idle
 * buffers count against the pool's account. They are freed when that account reaches its limit or
 * the device is full, whoever needs the room. A buffer may be released on any thread, even after
 * its pool has closed. */
#ifndef BASE_DEVICE_POOL_H
#define BASE_DEVICE_POOL_H

#include "base/device.h"

/* After NULL, return fail_memory(). */
device_pool *device_pool_create(const device *where, allocator *account);

/* Frees the idle buffers now, and the others when they are released. Accepts NULL. */
void device_pool_close(device_pool *pool);

/* Gives a buffer of at least `size` bytes with one reference. It returns to the pool on release. */
sard_status device_pool_take(device_pool *pool, size_t size, buffer **result, sard_error *error);

/* Works like device_pool_take, for a buffer that is set apart from the others. It keeps its address
 * from call to call, unless it must grow or was freed while idle. Release it before the next call.
 */
sard_status device_pool_take_reserved(device_pool *pool, size_t size, buffer **result,
                                      sard_error *error);

/* Frees the buffers that have been idle for many runs. */
void device_pool_end_run(device_pool *pool);

/* Frees all the idle buffers. */
void device_pool_trim(device_pool *pool);

/* Frees the idle buffers that count against the account, and says whether there were any. */
bool device_pools_reclaim(const allocator *account);

/* Notes that the user knows the buffer's address, and so may have queued work on it on any stream.
 * Its pool then waits for the whole device before it hands the buffer out again. */
void device_buffer_expose(buffer *counted);

/* buffer_release calls this for the last reference to a buffer on a device. */
void device_buffer_destroy(buffer *counted);

#endif
