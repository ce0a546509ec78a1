/* How other threads hand finished work to the event loop. */
#ifndef SERVER_CORE_MAILBOX_H
#define SERVER_CORE_MAILBOX_H

#include "base/os/wakeup.h"
#include "server/core/exchange.h"

typedef struct mailbox {
    _Atomic(exchange *) finished;
    int wakeup;          /* from wakeup_create; the loop watches it */
    atomic_bool is_full; /* Clients are not reading their replies, so workers begin no run. */
} mailbox;

static inline void mailbox_wake(const mailbox *box) {
    wakeup_signal(box->wakeup);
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
    wakeup_clear(box->wakeup);
    return atomic_exchange(&box->finished, NULL);
}

#endif
