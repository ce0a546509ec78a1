/* What trtexec prints and exports, in the forms that scripts written for TensorRT read. */
#ifndef CLI_TRTEXEC_REPORT_H
#define CLI_TRTEXEC_REPORT_H

#include "frontend/failure.h"
#include "trtexec/streams.h"

/* Prints a line of the report, after the time and "[I]". */
void report_line(const char *format, ...) PRINTF_LIKE(1);

/* Prints the performance summary. `percentiles` is a list such as "90,95,99". */
sard_status report_performance(const stream_results *results, const char *percentiles,
                               stream_settings settings, sard_error *error);

/* Each of these prints or exports what the flags ask for, if anything. */
sard_status report_layers(const session *loaded, sard_error *error);
sard_status report_times(const session *loaded, const stream_results *results, sard_error *error);
sard_status report_outputs(const session *loaded, sard_error *error);

/* Prints or exports the time of each step, if the flags ask for it. That takes up to `most_runs`
 * further runs. */
sard_status report_profile(session *loaded, size_t most_runs, sard_error *error);

#endif
