/* What trtexec prints and exports, in the forms that scripts written for TensorRT read. */
#ifndef CLI_TRTEXEC_REPORT_H
#define CLI_TRTEXEC_REPORT_H

#include "frontend/failure.h"
#include "trtexec/streams.h"

/* A line of the report, after the time and "[I]". */
void report_line(const char *format, ...) PRINTF_LIKE(1);

/* `percentiles` is the flag's list. */
sard_status report_performance(const stream_results *results, const char *percentiles,
                               bool is_on_device, sard_error *error);

/* Each of these prints or exports what the flags ask for, if anything. */
sard_status report_layers(const session *loaded, sard_error *error);
sard_status report_times(const session *loaded, const stream_results *results, sard_error *error);
sard_status report_outputs(const session *loaded, sard_error *error);

/* Makes up to `most_runs` runs of its own. */
sard_status report_profile(session *loaded, size_t most_runs, sard_error *error);

#endif
