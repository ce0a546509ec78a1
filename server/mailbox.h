/* How other threads hand finished work to the event loop. */
#ifndef SERVER_MAILBOX_H
#define SERVER_MAILBOX_H

#include "server/exchange.h"

#include <sys/eventfd.h>

typedef struct mailbox {
    _Atomic(exchange *) finished;
    int bell; /* an eventfd that the loop watches */
} mailbox;

static inline void mailbox_ring(const mailbox *box) {
    eventfd_write(box->bell, 1);
}

static inline void mailbox_post(mailbox *box, exchange *job) {
    exchange *before = box->finished;
    do
        job->next = before;
    while (!atomic_compare_exchange_weak(&box->finished, &before, job));
    if (!before)
        mailbox_ring(box);
}

static inline exchange *mailbox_empty(mailbox *box) {
    eventfd_t rings;
    eventfd_read(box->bell, &rings);
    return atomic_exchange(&box->finished, NULL);
}

#endif
