/* The daemon from its start to its stop, and `tpoold --check`. */
#pragma once

#include "service/options.h"

struct service_end {
    int status;
    bool restart;        /* execute the program again, in place of exiting */
    bool threads_remain; /* after a restart, or if a stuck plugin or a stalled log holds one */
};

/* Call it with no other thread running. program is the binary that a restart will execute.
 * The signals that it handles stay blocked, so that none is lost across a restart. */
struct service_end service_run(const struct options *options, const char *program);

/* Returns the exit status. */
int config_check(const struct options *options);
