#include "supervise/start_failure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char *cause_of(struct start_failure failure)
{
    if (failure.step == START_INTERPRETER)
        return "its interpreter is missing; check its #! line, and that it has no CRLF line ends";
    if (failure.error == EAGAIN)
        return "too many processes (see limits.processes, TasksMax= and ulimit -u)";
    if (failure.error == EMFILE)
        return "tpoold has too many open files (see LimitNOFILE=)";
    const char *cause = strerrordesc_np(failure.error);
    return cause ? cause : "unknown error";
}

void start_failure_describe(struct start_failure failure, const char *subject,
                            char text[START_FAILURE_SIZE])
{
    static const char *const deeds[] = {
        [START_RESOURCES] = "start",
        [START_CPUS] = "set cpus for",
        [START_NICE] = "set nice for",
        [START_MEMORY_LIMIT] = "set limits.memory for",
        [START_CPU_LIMIT] = "set limits.cpu_time for",
        [START_FILE_LIMIT] = "set limits.open_files for",
        [START_USER] = "take on the user and groups of",
        [START_DIRECTORY] = "enter directory",
        [START_INTERPRETER] = "run",
        [START_PROGRAM] = "run",
        [START_CGROUP] = "make the cgroup with the limits for",
        [START_PROCESS_LIMIT] = "set limits.processes for",
        [START_CPU_SHARE] = "set limits.cpu for",
        [START_IO_CLASS] = "set io_class for",
    };
    snprintf(text, START_FAILURE_SIZE, "cannot %s %.250s: %s", deeds[failure.step], subject,
             cause_of(failure));
}

int start_failure_status(struct start_failure failure)
{
    enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };
    if (failure.step != START_INTERPRETER && failure.step != START_PROGRAM)
        return -1;
    return failure.error == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
}
