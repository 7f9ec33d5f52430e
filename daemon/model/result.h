/* How an attempt can end. The supervisor shares these words, so they need only libc. Its records
 * store the numbers: add to the ends of the lists. */
#pragma once

enum run_result {
    RESULT_OK,
    RESULT_FAILED,
    RESULT_TIMEOUT,
    RESULT_CANCELLED,
    RESULT_INTERRUPTED,
    RESULT_LOST,
    RESULT_REJECTED, /* never in a `finished` event: only a chained run's parent ends so */
    RESULT_OVERDUE,  /* likewise */
    RESULT_NONE,
};
#define FINISHED_RESULT_COUNT (RESULT_LOST + 1)

/* Indexed by result, ending with NULL. */
extern const char *const run_result_names[];
extern const char *const limit_met_names[]; /* by enum limit_met */

enum output_stream { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };
