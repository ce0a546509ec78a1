/* How other threads hand finished work to the event loop. */
#ifndef SERVER_CORE_MAILBOX_H
#define SERVER_CORE_MAILBOX_H

#include "server/core/exchange.h"
#include "server/net/sockets.h"

typedef struct mailbox {
    _Atomic(exchange *) finished;
    evutil_socket_t ends[2]; /* The loop watches the first, and a byte into the second wakes it. */
    atomic_bool is_full;     /* Clients are not reading their replies, so workers begin no run. */
} mailbox;

static inline void mailbox_wake(const mailbox *box) {
    send(box->ends[1], "", 1, 0);
}

static inline void mailbox_post(mailbox *box, exchange *job) {
    exchange *before = box->finished;
    do
        job->next = before;
    while (!atomic_compare_exchange_weak(&box->finished, &before, job));
    if (!before)
        mailbox_wake(box);
}

static inline exchange *mailbox_take_all(mailbox *box) {
    char wakeups[256];
    socket_receive(box->ends[0], wakeups, sizeof wakeups);
    return atomic_exchange(&box->finished, NULL);
}

#endif
