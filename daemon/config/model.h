/* A validated config. It never changes once loaded, and every default is filled in.
 * String arrays end with NULL, and are NULL when the key is absent. */
#pragma once

#include "config/run_limits.h"
#include "schedule/schedule.h"

#include <glib.h>
#include <jansson.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define POOL_DEFAULT "default"
#define POOL_SUBMITTED "submitted"
#define POOL_CRONTABS "crontabs"  /* only where there are crontabs */
#define POOL_OVERFLOW "@overflow" /* the engine's own; no config has it */

#define HTTP_PLUGIN "http"

/* The PATH of a task that sets none. */
#define TASK_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum queue_kind { QUEUE_BOUNDED, QUEUE_UNBOUNDED, QUEUE_DIRECT, QUEUE_PRIORITY };

enum reject_policy {
    REJECT_ABORT,
    REJECT_DISCARD,
    REJECT_DISCARD_OLDEST,
    REJECT_CALLER_RUNS,
    REJECT_BLOCK,
    REJECT_GROW,
};

enum pool_type { POOL_PLAIN, POOL_FIXED, POOL_SINGLE, POOL_CACHED, POOL_WORK_STEALING };
enum action_kind { ACTION_COMMAND, ACTION_EXEC, ACTION_PLUGIN, ACTION_UNIT, ACTION_NONE };
enum io_class { IO_UNCHANGED, IO_REALTIME, IO_BEST_EFFORT, IO_IDLE }; /* the kernel's numbers */
enum overlap_policy { OVERLAP_WAIT, OVERLAP_SKIP, OVERLAP_ALLOW, OVERLAP_REPLACE };
enum missed_policy { MISSED_SKIP, MISSED_RUN_ONCE, MISSED_RUN_ALL };
enum quiet_policy { QUIET_SKIP, QUIET_POSTPONE };
enum mail_trigger { MAIL_ON_FAILURE, MAIL_ON_OUTPUT, MAIL_ON_ALWAYS };
enum task_scope { SCOPE_HOST, SCOPE_FLEET };
enum task_source { SOURCE_CONFIG, SOURCE_HOST_CRONTAB, SOURCE_CONTAINER_CRONTAB };

/* Each value's keyword, indexed by the value and ending with NULL. */
extern const char *const queue_kind_names[];
extern const char *const reject_policy_names[];
extern const char *const overlap_policy_names[];

struct pool_conf {
    const char *name;
    enum pool_type type; /* the preset as written; the fields below hold what it means */
    unsigned threads;    /* likewise */
    unsigned core, max;
    usec_t keep_alive;
    bool core_timeout, prestart, grow_first;
    enum queue_kind queue;
    unsigned queue_size; /* 0 for direct and unbounded */
    enum reject_policy on_reject;
    unsigned grow_limit;
    enum task_scope scope;
    unsigned fleet_max; /* 0: none */
    const char *user;   /* of the runs from the fleet's queue */
    const char *thread_name;
    size_t stack_size; /* 0: the default */
    cpu_set_t *cpus;   /* NULL: any */
    bool has_nice;
    int nice;
    struct tree_limits limits; /* for all its runs together */
};

/* 0 leaves a limit alone. */
struct task_limits {
    struct tree_limits tree;
    usec_t cpu_time;
    uint64_t open_files;
};

/* Where alerts go. Each route may be NULL. */
struct alerts_conf {
    const char *const *mail_to;
    const char *webhook;
    const char *webhook_task; /* the daemon's own task that posts to it */
    const char *task;
    usec_t remind; /* 0: never */
    bool output;
    bool is_given; /* if not, a task has the host's */
};

/* Counted one by one, so that a long run keeps only its own task of an old config alive. */
struct task_conf {
    struct alerts_conf alerts;

    const char *name;   /* never starts with '@', which marks the daemon's own tasks */
    const char *origin; /* FILE:LINE */
    const char *description;
    const char *pool;
    int priority;
    bool enabled;
    enum task_scope scope;
    const char *const *operators; /* users, and groups with '@' before them */

    enum task_source source;
    uid_t owner; /* the user whose crontab has it; 0 for root's and all other tasks */
    const char *const *replaces; /* names of crontab jobs */

    /* Another cron has seen to what was due until then. USEC_NEVER: until now; 0: none has. */
    usec_t other_cron_ended;

    enum action_kind action;
    const char *command;      /* COMMAND */
    const char *const *argv;  /* EXEC; for COMMAND, the shell and its options, "-c" and command */
    const char *const *shell; /* COMMAND: the start of argv */
    const char *plugin;       /* PLUGIN: a name or a path, as written */
    const char *plugin_args;  /* a JSON object */
    bool in_process;
    const char *unit; /* UNIT: a service of systemd's */

    struct schedule schedule;
    usec_t jitter; /* as configured; schedule.jitter lies below it */
    enum overlap_policy overlap;
    enum missed_policy missed;
    const char *const *not_during; /* with each file's lines in its place; see schedule.quiet */
    enum quiet_policy when_quiet;

    const char *watch; /* a folder, and a pattern for names in it */
    const char *const *after;
    char **followers;          /* the tasks whose `after` names this one, in config order */
    const char *const *params; /* NAME=default, by name */
    const char *stdin_from;
    const char *const *locks, *const *shared_locks;
    const char *only_if;
    const char *success_status; /* a byte for each */

    usec_t timeout; /* 0: none */
    usec_t kill_after;
    int kill_signal;
    unsigned retries;
    usec_t retry_delay, retry_max_delay;
    unsigned stop_after_failures;
    const char *const *on_success;
    const char *const *on_failure;
    usec_t expect_success; /* 0: none */
    const char *const *mail_to;
    enum mail_trigger mail_on;
    bool sends_messages; /* it delivers mail or alerts */

    const char *user, *group, *directory; /* NULL: not set */
    unsigned umask;
    bool pam_session;
    bool has_nice;
    int nice;
    enum io_class io_class;
    struct task_limits limits;
    const char *const *sandbox; /* NAME=value, for a transient unit; it may be empty */
    const char *stdin_text;
    const char *const *env; /* NAME=value */
    const char *env_file;
    bool inherit_all_env;
    const char *const *inherit_env;
    uint64_t output_limit, keep_output;
    bool merge_stderr;

    /* What the runner attached while the config was loading, such as a loaded plugin.
     * The last unref calls release, perhaps under the engine's lock: it must not block. */
    void *prepared;
    void (*release_prepared)(void *prepared);
};

struct fleet_conf {
    const char *name; /* NULL: no fleet */
    const char *postgres;
    usec_t lease; /* how long a claim holds without renewal */
};

struct config {
    struct alerts_conf alerts;
    usec_t stop_timeout;
    usec_t history;
    uint64_t history_size;
    const char *control_group;
    bool crontabs;
    const char *metrics_file;
    struct fleet_conf fleet;
    struct pool_conf *pools; /* the built-in two included */
    size_t pool_count;
    struct task_conf **tasks; /* in config order */
    size_t task_count;
    size_t own_task_count; /* the last of those: the daemon's own, which post to webhooks */
};

/* Counts are atomic. Unref accepts NULL. */
struct config *config_ref(struct config *config);
void config_unref(struct config *config);
struct task_conf *task_conf_ref(struct task_conf *task);
void task_conf_unref(struct task_conf *task);

/* An EXEC task with no schedule and every default, for the daemon's own use. The strings are
 * copied. The caller may set plain fields before sharing it. */
struct task_conf *task_conf_new(const char *name, const char *pool, const char *const *argv);

/* A task that runs another's `only_if`, as the same user and with the same setting. */
struct task_conf *task_conf_for_condition(struct task_conf *task);

/* Gives one of the daemon's own tasks the timeout and the retries with which it sends messages. */
void task_conf_make_sender(struct task_conf *task);

static inline size_t config_written_tasks(const struct config *config)
{
    return config->task_count - config->own_task_count;
}

/* The task that its unset keys came from; may be NULL. */
struct task_conf *task_conf_defaults(const struct task_conf *task);

/* NULL if there is none of that name. */
const struct pool_conf *config_find_pool(const struct config *config, const char *name);

/* A new object with every key that has a value and a meaning for this task, defaults included, in
 * the manual's order, and "origin". Durations and sizes are strings as a config would give them.
 * `env` is an array of names: its values are never shown. */
json_t *task_conf_describe(const struct task_conf *task);

/* What holds in place of the limits of these controllers, as a new string; NULL for none. */
char *describe_weaker_limits(unsigned controllers);

/* The keys whose values differ, as "core, max", or NULL if none does. Origins do not count. */
char *config_settings_diff(const struct config *a, const struct config *b); /* the top level's */
char *pool_conf_diff(const struct pool_conf *a, const struct pool_conf *b);
char *task_conf_diff(const struct task_conf *a, const struct task_conf *b);

/* A counted copy, so that a long run keeps no more of an old config alive. Unref accepts NULL. */
struct pool_conf *pool_conf_copy(const struct pool_conf *pool);
void pool_conf_unref(const struct pool_conf *pool);
