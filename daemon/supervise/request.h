/* What a supervisor is asked to start. It passes a plugin's request on to the host as it is.
 * All the programs come from one build, since the daemon holds the others open.
 * This needs only libc. */
#pragma once

#include "config/run_limits.h"
#include "supervise/message.h"

#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/types.h>

/* Why a process could not start. Records store these: add to the end. */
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

#define SUPERVISOR_NAME "tpoold-supervisor"
#define HOST_NAME "tpoold-host"
#define SESSION_NAME "tpoold-session"
#define UNIT_NAME "tpoold-unit"

/* A longer request travels in a file, which its receiver maps. */
enum { REQUEST_INLINE_MAX = 16 * 1024 };

enum request_verb {
    REQUEST_COMMAND,
    REQUEST_PLUGIN_RUN,
    REQUEST_PLUGIN_CHECK,
    REQUEST_SESSION, /* a command in a PAM session; REQUEST_ARGS may name a folder of PAM's rules */
    REQUEST_SANDBOX, /* a command in a transient unit, whose properties are in REQUEST_ARGS */
    REQUEST_UNIT,    /* the service that the one argument names */
};

static inline bool is_for_systemd(enum request_verb verb)
{
    return verb == REQUEST_SANDBOX || verb == REQUEST_UNIT;
}

/* Whether the supervisor's child is a program of ours that gets the request and starts the run. */
static inline bool has_go_between(enum request_verb verb)
{
    return verb == REQUEST_SESSION || is_for_systemd(verb);
}

/* The descriptors of a supervisor's first request for a plugin. A go-between has the first alone.
 */
enum request_fd { REQUEST_HOST_FD, REQUEST_PLUGIN_FD, REQUEST_FD_COUNT };

/* What a process cannot change once it has started. Runs that share a host agree in every byte. */
struct process_traits {
    struct tree_limits cgroup_limits;
    struct tree_limits process_limits; /* in place of those that no cgroup can keep */
    uint64_t open_files_limit;         /* 0: none */
    cpu_set_t cpus;
    int32_t nice, pool_nice;
    uint32_t uid, gid, group_count, io_class;
    bool has_cgroup, has_cpus, has_nice, has_pool_nice, changes_user, merges_stderr;
};

enum request_string {
    REQUEST_PROGRAM, /* for errors */
    REQUEST_USER,    /* likewise */
    REQUEST_DIRECTORY,
    REQUEST_TASK,
    REQUEST_ARGS,
    REQUEST_POOL_CGROUP,
    REQUEST_OUTPUT_PATH,
    REQUEST_PREFACE, /* the daemon's remarks, to go first on standard error */
    REQUEST_STRING_COUNT,
};

/* After it come the groups, the strings above, the arguments, the environment and the input.
 * Each string has its NUL. */
struct request_header {
    struct process_traits traits;
    uint64_t run, input_length;
    uint64_t sequence; /* rises with each run that a host is given; 0 for a check */
    usec_t cpu_limit;  /* 0: none */
    uint32_t verb, attempt, umask, kill_signal, argument_count, variable_count;
    bool directory_is_optional; /* then / will do */
};

struct start_request {
    const struct request_header *header;
    const gid_t *groups;
    char **strings; /* by enum request_string */
    char **argv;    /* argv[-1] and argv[0] may be overwritten */
    char **envp;
    const char *input;

    char *bytes;
    size_t size;
    bool is_mapped;
};

/* Sends a START. A request that is too long for a message goes in a file. Sets errno on failure. */
bool request_send(int socket, struct envelope envelope, const char *bytes, size_t size);

/* Takes the request out of a START, or sets errno. Clear it whatever this returns. */
bool request_take(struct start_request *request, const struct envelope *envelope);
void request_clear(struct start_request *request);

/* For a go-between: takes the request that waits on its channel, which then closes on exec. */
bool request_receive(struct start_request *request, int channel, struct message_buffer *buffer);

/* The variables that act when a process starts, so that a host cannot take them on later. */
bool is_start_up_variable(const char *entry);

/* What a failure at that step is about. */
const char *request_subject_of(const struct start_request *request, enum start_step step);

/* Changes to the request's directory, or sets errno. */
bool request_enter_directory(const struct start_request *request);

/* A new file in memory, to be read from its start; or -1. */
int memory_file_new(const char *name, const char *bytes, size_t size);

/* Between a supervisor and tpoold-unit, which stands in for a run that is a unit of systemd's.
 * The unit is outside the supervisor's tree, so that program is never killed, only asked. */

enum { UNIT_SIGNAL_STOP = SIGTERM, UNIT_SIGNAL_KILL = SIGUSR1 };

/* Sent on its channel when the unit has gone. */
struct unit_report {
    int status; /* as from wait() */
    bool is_skipped;
    struct run_usage usage;
    char error[START_FAILURE_SIZE];
};
