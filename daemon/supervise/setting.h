/* What a run starts with (its user, environment, directory and input), as a request to a
 * supervisor. */
#pragma once

#include "cgroup/pool_cgroups.h"
#include "model/job.h"
#include "output/outputs.h"
#include "supervise/account.h"
#include "supervise/env_file.h"
#include "supervise/request.h"

#include <sys/resource.h>

/* The daemon's own, as at its start. See struct runner_options too. */
struct daemon_setting {
    struct account self;
    char **environment;
    char *socket_path;
    struct rlimit open_files; /* for tasks: as they were before the daemon raised them */

    struct outputs *outputs;
    struct event_bus *events;
    struct pool_cgroups *cgroups;
    void (*place)(void *context, pid_t pid);
    void *context;

    /* The programs are held open, because an upgrade may replace the files with ones that speak
     * differently. -1 stands for one that is missing. */
    char *helper_dir, *host_path;
    int supervisor_fd, host_fd, session_fd, unit_fd;
};

/* Fills in what the caller cannot know, and raises the limit on descriptors if there is a socket.
 * It takes socket_path and helper_dir, which may be NULL. */
void daemon_setting_complete(struct daemon_setting *daemon);
void daemon_setting_clear(struct daemon_setting *daemon);

/* The part that can hang on a name service or a file server. It has its own copies of what it
 * needs, since its run may end without it. */
struct lookup {
    char *user, *group, *env_path;
    struct output *parent_output; /* for stdin_from */
    uint64_t parent_printed;

    struct account account;
    struct env_file env_file;
    GBytes *input;
    char *error;
};

static inline bool needs_lookup(const struct task_conf *task)
{
    return task->user || task->group || task->pam_session || task->env_file || task->stdin_from;
}

void lookup_init(struct lookup *lookup, const struct job *job, struct outputs *outputs);
void lookup_perform(struct lookup *lookup);
void lookup_clear(struct lookup *lookup);

/* The lookup has succeeded, or is NULL if none is needed. */
GString *request_new(const struct daemon_setting *daemon, const struct job *job,
                     const struct lookup *lookup, const char *output_path);

static inline struct request_header *request_header_of(GString *request)
{
    return (struct request_header *)(void *)request->str;
}

/* Equal for the runs of a plugin that can share a host. */
GString *request_host_signature(GString *request, const char *pool);
