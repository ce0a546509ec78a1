#include "plan/run/retention.h"

enum {
    HASTY_RUNS = 2,
    PATIENT_RUNS = 64,
    ALWAYS_KEPT = 1 << 20
};

bool is_oversized(size_t size, size_t needed) {
    return size > ALWAYS_KEPT && size / 4 > needed;
}

bool retention_count_run(retention *self, size_t needed) {
    if (self->given_back && ++self->runs_since_giving > PATIENT_RUNS)
        self->given_back = 0;
    if (self->given_back && !is_oversized(self->given_back, needed)) {
        self->is_patient = needed / 2 <= self->given_back;
        self->given_back = 0;
    } else if (needed / 2 > self->held) {
        self->is_patient = false;
    }
    if (needed > self->held)
        self->held = needed;
    self->small_runs = is_oversized(self->held, needed) ? self->small_runs + 1 : 0;
    if (self->small_runs < (self->is_patient ? PATIENT_RUNS : HASTY_RUNS))
        return false;
    *self = (retention){.held = needed, .given_back = self->held};
    return true;
}
