/* A supervisor's life: it serves the daemon that it was forked for, one run at a time, and sees its
 * last run to the end with whichever daemon comes next, or with none. This needs only libc. */
#pragma once

#include "supervise/message.h"
#include "supervise/record.h"

/* What each supervisor has from its parent. Its working directory is the records' folder. */
struct supervisor_setup {
    struct record *records; /* RECORDS_MAX of them; only those that were offered exist */
    int lock_fd;            /* it locks the byte at its id there, to show that it is alive */
    bool has_folder;
    int signal_fd;
    struct message_buffer *buffer;
};

/* Returns when no process of its runs is left. */
void supervisor_serve(const struct supervisor_setup *setup, int daemon);
