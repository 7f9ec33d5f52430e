/* Why a process could not start, in words. This needs only libc. */
#pragma once

#include <stddef.h>

/* Records store these: add to the end. */
enum start_step {
    START_DONE,
    START_RESOURCES,
    START_CPUS,
    START_NICE,
    START_MEMORY_LIMIT,
    START_CPU_LIMIT,
    START_FILE_LIMIT,
    START_USER,
    START_DIRECTORY,
    START_INTERPRETER,
    START_PROGRAM,
    START_CGROUP,
    START_PROCESS_LIMIT,
    START_CPU_SHARE,
    START_IO_CLASS,
};

struct start_failure {
    enum start_step step;
    int error;
};

enum { START_FAILURE_SIZE = 512 };

/* The subject is the user or the directory for those steps, and else the program. */
void start_failure_describe(struct start_failure failure, const char *subject,
                            char text[START_FAILURE_SIZE]);

/* What a shell would exit with, or -1. */
int start_failure_status(struct start_failure failure);
