#include "supervise/setting.h"

#include "base/fd.h"
#include "base/text.h"
#include "config/paths.h"
#include "model/job.h"
#include "output/cursor.h"
#include "output/feed.h"
#include "plugin/plugin_task.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* The build folder, an installed tree that has been moved or staged, or the installed place. */
static char *find_helper_dir(void)
{
    static const char *const nearby[] = { ".", "../lib/tpoold" };
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *own_folder = g_path_get_dirname(program ? program : "/");
    for (size_t i = 0; i < G_N_ELEMENTS(nearby); i++) {
        g_autofree char *folder = g_canonicalize_filename(nearby[i], own_folder);
        g_autofree char *supervisor = g_build_filename(folder, SUPERVISOR_NAME, NULL);
        if (access(supervisor, X_OK) == 0)
            return g_steal_pointer(&folder);
    }
    return g_strdup(TPOOLD_PKGLIBDIR);
}

static int open_helper(const struct daemon_setting *daemon, const char *name)
{
    g_autofree char *path = g_build_filename(daemon->helper_dir, name, NULL);
    return open(path, O_PATH | O_CLOEXEC);
}

void daemon_setting_complete(struct daemon_setting *daemon)
{
    account_find_self(&daemon->self);
    daemon->environment = g_get_environ();
    if (!daemon->helper_dir)
        daemon->helper_dir = find_helper_dir();
    daemon->host_path = g_build_filename(daemon->helper_dir, HOST_NAME, NULL);
    daemon->supervisor_fd = open_helper(daemon, SUPERVISOR_NAME);
    daemon->host_fd = open_helper(daemon, HOST_NAME);
    daemon->session_fd = open_helper(daemon, SESSION_NAME);
    daemon->unit_fd = open_helper(daemon, UNIT_NAME);

    getrlimit(RLIMIT_NOFILE, &daemon->open_files);
    rlim_t most = daemon->open_files.rlim_max;
    if (daemon->socket_path)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
}

void daemon_setting_clear(struct daemon_setting *daemon)
{
    setrlimit(RLIMIT_NOFILE, &daemon->open_files);
    fd_close(&daemon->supervisor_fd);
    fd_close(&daemon->host_fd);
    fd_close(&daemon->session_fd);
    fd_close(&daemon->unit_fd);
    account_clear(&daemon->self);
    g_strfreev(daemon->environment);
    g_free(daemon->socket_path);
    g_free(daemon->helper_dir);
    g_free(daemon->host_path);
}

/* The environment */

/* Variables are added weakest first, and then all but the last of each name are dropped. */
struct environment {
    GPtrArray *variables;
    GStringChunk *strings;
};

static void add_entry(struct environment *environment, const char *entry)
{
    g_ptr_array_add(environment->variables, (char *)entry);
}

static void add(struct environment *environment, const char *name, const char *value)
{
    if (!value)
        return;
    g_autofree char *entry = g_strconcat(name, "=", value, NULL);
    add_entry(environment, g_string_chunk_insert(environment->strings, entry));
}

static void add_number(struct environment *environment, const char *name, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    add(environment, name, text);
}

static bool has_any_prefix(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (g_str_has_prefix(text, *prefixes))
            return true;
    return false;
}

/* Leaves out what was addressed to the daemon or the client alone. */
static void add_all(struct environment *environment, char **entries)
{
    static const char *const unshared[] = {
        "NOTIFY_SOCKET=", "WATCHDOG_PID=",   "WATCHDOG_USEC=",  "LISTEN_PID=",
        "LISTEN_FDS=",    "LISTEN_FDNAMES=", "JOURNAL_STREAM=", "SYSTEMD_EXEC_PID=",
        "TPOOLD_PARENT_", "TPOOLD_FLOW=",    "TPOOLD_FILE=",    NULL,
    };
    for (; entries && *entries; entries++)
        if (!has_any_prefix(*entries, unshared))
            add_entry(environment, *entries);
}

/* These describe the daemon's own unit: a task must not take its state folder for its own. */
static void add_daemons(struct environment *environment, char **entries)
{
    static const char *const of_the_unit[] = {
        "INVOCATION_ID=",
        "STATE_DIRECTORY=",
        "RUNTIME_DIRECTORY=",
        "CACHE_DIRECTORY=",
        "LOGS_DIRECTORY=",
        "CONFIGURATION_DIRECTORY=",
        "CREDENTIALS_DIRECTORY=",
        "MANAGERPID",
        "MAINPID",
        "PIDFILE=",
        "FDSTORE=",
        "MEMORY_PRESSURE_",
        "LOG_NAMESPACE=",
        "MONITOR_UNIT=",
        "MONITOR_EXIT_",
        "MONITOR_SERVICE_RESULT=",
        "MONITOR_INVOCATION_ID=",
        "TRIGGER_UNIT=",
        "TRIGGER_PATH=",
        "TRIGGER_TIMER_",
        "LISTEN_PIDFDID=",
        NULL,
    };
    for (; entries && *entries; entries++)
        if (!has_any_prefix(*entries, of_the_unit))
            add_all(environment, (char *[]){ *entries, NULL });
}

static void add_basics(struct environment *environment, const struct daemon_setting *daemon,
                       const struct task_conf *task, const struct account *account)
{
    if (task->inherit_all_env && task->source != SOURCE_CONTAINER_CRONTAB)
        add_daemons(environment, daemon->environment);
    for (const char *const *name = task->inherit_env; name && *name; name++)
        add(environment, *name, g_environ_getenv(daemon->environment, *name));

    add_entry(environment, "PATH=" TASK_DEFAULT_PATH);
    add(environment, "HOME", account->home);
    /* As under cron, USER and LANG are a session's to set. */
    add(environment, "USER", task->pam_session ? NULL : account->name);
    add(environment, "LOGNAME", account->name);
    add(environment, "SHELL", task->action == ACTION_COMMAND ? task->argv[0] : "/bin/sh");
    add(environment, "LANG",
        task->pam_session ? NULL : g_environ_getenv(daemon->environment, "LANG"));
    if (task->source == SOURCE_CONTAINER_CRONTAB)
        add_all(environment, daemon->environment);
}

static void add_run(struct environment *environment, const struct daemon_setting *daemon,
                    const struct job *job)
{
    const struct run_spec *spec = job->spec;
    g_autofree char *scheduled = zone_format_time(job->task->schedule.zone, spec->scheduled);
    add(environment, "TPOOLD_TASK", job->task->name);
    add(environment, "TPOOLD_POOL", job->pool->name);
    add_number(environment, "TPOOLD_RUN", spec->id);
    add_number(environment, "TPOOLD_ATTEMPT", spec->attempt);
    add(environment, "TPOOLD_SCHEDULED", scheduled);
    add(environment, "TPOOLD_SOCKET", daemon->socket_path);
    if (spec->flow || job->task->followers)
        add_number(environment, "TPOOLD_FLOW", spec->flow ? spec->flow : spec->id);
    if (spec->parent_task) {
        add(environment, "TPOOLD_PARENT_TASK", spec->parent_task);
        add_number(environment, "TPOOLD_PARENT_RUN", spec->parent_run);
        add(environment, "TPOOLD_PARENT_RESULT", run_result_names[spec->parent_result]);
    }
}

static guint hash_name(const void *entry)
{
    guint hash = 0;
    for (const char *next = entry; *next && *next != '='; next++)
        hash = hash * 33 + *next;
    return hash;
}

static gboolean have_same_name(const void *a, const void *b)
{
    return strncmp(a, b, strcspn(a, "=") + 1) == 0;
}

static void drop_overridden(GPtrArray *variables)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_name, have_same_name);
    guint first_kept = variables->len;
    for (guint i = variables->len; i-- > 0;)
        if (g_hash_table_add(seen, variables->pdata[i]))
            variables->pdata[--first_kept] = variables->pdata[i];
    g_ptr_array_remove_range(variables, 0, first_kept);
}

static void build_environment(struct environment *environment, const struct daemon_setting *daemon,
                              const struct job *job, const struct account *account,
                              const GPtrArray *from_file)
{
    const struct task_conf *task = job->task;
    const struct submission *submission = job->spec->submission;
    if (!submission || is_fleet_id(submission->id))
        add_basics(environment, daemon, task, account);
    if (submission)
        add_all(environment, submission->env);
    add_run(environment, daemon, job);
    for (guint i = 0; from_file && i < from_file->len; i++)
        add_entry(environment, from_file->pdata[i]);
    for (const char *const *entry = task->env; entry && *entry; entry++)
        add_entry(environment, *entry);
    FOR_EACH_STRING (entry, task->params)
        add_entry(environment, *entry);
    FOR_EACH_STRING (entry, job->spec->params)
        add_entry(environment, *entry);

    if (task->params || job->spec->params || submission || task->inherit_all_env ||
        task->inherit_env || task->env_file || task->env)
        drop_overridden(environment->variables);
    add_entry(environment, NULL);
}

/* The user, the input and the limits */

void lookup_init(struct lookup *lookup, const struct job *job, struct outputs *outputs)
{
    const struct task_conf *task = job->task;
    const struct output_origin *parent = &job->stdin_from;
    *lookup = (struct lookup){
        .user = g_strdup(!task->user && task->pam_session && geteuid() == 0 ? "0" : task->user),
        .group = g_strdup(task->group),
        .env_path = g_strdup(task->env_file),
        .parent_output = parent->run ? output_get(outputs, parent->run, parent->attempt) : NULL,
        .parent_printed = parent->printed,
    };
}

void lookup_perform(struct lookup *lookup)
{
    bool has_account = (!lookup->user && !lookup->group) ||
                       account_find(&lookup->account, lookup->user, lookup->group, &lookup->error);
    struct task_user user = { lookup->account.uid, lookup->account.gid };
    struct env_file file;
    if (has_account && lookup->env_path &&
        env_file_read(&file, lookup->env_path, lookup->user ? &user : NULL, &lookup->error))
        lookup->env_file = file;
    if (lookup->error || !lookup->parent_output)
        return;
    lookup->input = output_whole_stdout(lookup->parent_output, lookup->parent_printed);
    if (!lookup->input)
        lookup->error = g_strdup_printf("stdin_from: not all the output of run %" PRIu64
                                        " is kept; see keep_output and history",
                                        lookup->parent_output->key.run);
}

void lookup_clear(struct lookup *lookup)
{
    g_free(lookup->user);
    g_free(lookup->group);
    g_free(lookup->env_path);
    g_free(lookup->error);
    output_unref(lookup->parent_output);
    g_clear_pointer(&lookup->input, g_bytes_unref);
    account_clear(&lookup->account);
    g_clear_pointer(&lookup->env_file.variables, g_ptr_array_unref);
}

/* Every byte is set, so that the traits can be compared whole. */
static void set_traits(struct process_traits *traits, const struct job *job,
                       const struct account *account)
{
    const struct task_conf *task = job->task;
    traits->io_class = task->io_class;
    traits->open_files_limit = task->limits.open_files;
    traits->merges_stderr = task->merge_stderr;
    traits->has_nice = task->has_nice;
    traits->nice = task->nice;
    traits->has_pool_nice = job->pool->has_nice;
    traits->pool_nice = job->pool->nice;
    traits->has_cpus = job->pool->cpus != NULL;
    if (job->pool->cpus)
        traits->cpus = *job->pool->cpus;
    traits->changes_user = account->groups != NULL;
    traits->uid = account->uid;
    traits->gid = account->gid;
    traits->group_count = account->group_count;
}

static bool needs_cgroup(const struct daemon_setting *daemon, const struct job *job)
{
    const struct task_conf *task = job->task;
    unsigned needed = controllers_for(&task->limits.tree) | controllers_for(&job->pool->limits);
    return (needed & pool_cgroups_controllers(daemon->cgroups)) && !task->sandbox && !task->unit;
}

static void share_out_limits(struct process_traits *traits, const struct daemon_setting *daemon,
                             const struct job *job)
{
    const struct tree_limits *own = &job->task->limits.tree;
    unsigned kept = traits->has_cgroup ? pool_cgroups_controllers(daemon->cgroups) : 0;
    traits->cgroup_limits = tighter_limits(own, own, kept);
    traits->process_limits = tighter_limits(own, &job->pool->limits, ~kept);

    /* By this one a host sees that it has leaked too much, before a run has to pay for that. */
    if (job->task->action == ACTION_PLUGIN)
        traits->process_limits.memory = tighter_limit(traits->process_limits.memory, own->memory);
}

static void append_string(GString *request, const char *string)
{
    string = string ? string : "";
    g_string_append_len(request, string, strlen(string) + 1);
}

static uint32_t append_list(GString *request, const char *const *list)
{
    uint32_t count = 0;
    for (; list[count]; count++)
        append_string(request, list[count]);
    return count;
}

static void append_preface(GString *request, const struct lookup *lookup)
{
    if (lookup && lookup->env_file.doubt)
        output_remark(request, "env_file %s:%u %s", lookup->env_path,
                      lookup->env_file.doubtful_line, lookup->env_file.doubt);
    g_string_append_c(request, '\0');
}

/* As under cron, a session starts in the HOME that its task sets. */
static const char *home_of(const struct task_conf *task, const struct account *account)
{
    const char *home = task->pam_session ? g_environ_getenv((char **)task->env, "HOME") : NULL;
    return home && *home == '/' ? home : account->home;
}

/* A sandboxed task's keys, as the properties of a transient unit. */

static void add_text(GString *lines, const char *name, const char *value)
{
    if (value)
        g_string_append_printf(lines, "%s=%s\n", name, value);
}

static void add_limit(GString *lines, const char *name, uint64_t limit, const char *unit)
{
    if (limit)
        g_string_append_printf(lines, "%s=%" PRIu64 "%s\n", name, limit, unit);
}

static void add_limits(GString *lines, const struct task_conf *task, const struct pool_conf *pool,
                       const char *slice)
{
    FOR_EACH_STRING (assignment, task->sandbox)
        if (g_str_has_prefix(*assignment, "Slice="))
            slice = NULL;
    struct tree_limits whole = tighter_limits(&task->limits.tree, &pool->limits, CONTROLLERS_ALL);
    struct tree_limits tree = slice ? task->limits.tree : whole;
    add_text(lines, "Slice", slice);
    add_limit(lines, "MemoryMax", tree.memory, "");
    add_text(lines, "MemorySwapMax", tree.memory ? "0" : NULL);
    add_text(lines, "OOMPolicy", whole.memory ? "kill" : NULL);
    add_limit(lines, "CPUQuota", tree.cpu, "%");
    add_limit(lines, "TasksMax", tree.processes, "");
    add_limit(lines, "LimitNOFILE", task->limits.open_files, "");
    int64_t seconds = (task->limits.cpu_time + USEC_SEC - 1) / USEC_SEC;
    if (seconds)
        g_string_append_printf(lines, "LimitCPU=%" PRId64 ":%" PRId64 "\n", seconds, seconds + 1);
}

/* A new string, with a NAME=value on each line. The task's own properties come last, and win.
 * `slice` is the one that has the pool's budget, or NULL. */
static char *sandbox_properties(const struct job *job, const char *slice)
{
    static const char *const io_classes[] = { NULL, "realtime", "best-effort", "idle" };
    const struct task_conf *task = job->task;
    const struct pool_conf *pool = job->pool;
    GString *lines = g_string_new("IOAccounting=yes\n");
    add_text(lines, "User", task->user);
    add_text(lines, "Group", task->group);
    g_string_append_printf(lines, "UMask=%03o\nKillSignal=%d\n", task->umask, task->kill_signal);

    /* The supervisor keeps kill_after for the command. This bounds what the command leaves. */
    add_limit(lines, "TimeoutStopSec", MAX(task->kill_after, 1), "us");
    if (task->has_nice || pool->has_nice)
        g_string_append_printf(lines, "Nice=%d\n", task->has_nice ? task->nice : pool->nice);
    for (int cpu = 0; pool->cpus && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, pool->cpus))
            g_string_append_printf(lines, "CPUAffinity=%d\n", cpu);
    add_text(lines, "IOSchedulingClass", io_classes[task->io_class]);
    add_limits(lines, task, pool, slice);
    FOR_EACH_STRING (assignment, task->sandbox)
        g_string_append_printf(lines, "%s\n", *assignment);
    return g_string_free(g_string_truncate(lines, lines->len - 1), false);
}

/* The request */

/* Only root can open one. */
static bool opens_session(const struct task_conf *task)
{
    return task->pam_session && geteuid() == 0;
}

static char *pam_folder(void)
{
    const char *root = g_getenv(CRON_ROOT_VARIABLE);
    return root ? g_strconcat(root, "/etc/pam.d", NULL) : NULL;
}

static enum request_verb verb_of(const struct task_conf *task)
{
    if (task->action == ACTION_PLUGIN)
        return REQUEST_PLUGIN_RUN;
    if (task->action == ACTION_UNIT)
        return REQUEST_UNIT;
    return task->sandbox         ? REQUEST_SANDBOX
           : opens_session(task) ? REQUEST_SESSION
                                 : REQUEST_COMMAND;
}

static void append_args(GString *request, const struct daemon_setting *daemon,
                        const struct job *job)
{
    enum request_verb verb = verb_of(job->task);
    g_autofree char *slice =
        verb == REQUEST_SANDBOX ? pool_cgroups_slice(daemon->cgroups, job->pool->name) : NULL;
    g_autofree char *made = verb == REQUEST_SESSION   ? pam_folder()
                            : verb == REQUEST_SANDBOX ? sandbox_properties(job, slice)
                                                      : NULL;
    append_string(request, has_go_between(verb) ? made : job->task->plugin_args);
}

GString *request_new(const struct daemon_setting *daemon, const struct job *job,
                     const struct lookup *lookup, const char *output_path)
{
    const struct task_conf *task = job->task;
    const struct submission *submission = job->spec->submission;
    const struct account *account =
        lookup && lookup->account.name ? &lookup->account : &daemon->self;
    const char *directory = submission ? submission->directory : task->directory;
    bool is_plugin = task->action == ACTION_PLUGIN;

    /* A host has its plugin's name as an argument only for ps. */
    const char *const *host_argv = STRING_LIST(HOST_NAME, task->plugin);
    const char *const *unit_argv = STRING_LIST(task->unit);
    const char *const *argv = is_plugin         ? host_argv
                              : task->unit      ? unit_argv
                              : job->spec->argv ? (const char *const *)job->spec->argv
                                                : task->argv;
    struct environment environment = { g_ptr_array_sized_new(16), g_string_chunk_new(512) };
    build_environment(&environment, daemon, job, account,
                      lookup ? lookup->env_file.variables : NULL);

    static const struct request_header zeros;
    GString *request = g_string_append_len(g_string_sized_new(1000), (char *)&zeros, sizeof zeros);
    g_string_append_len(request, (char *)account->groups, account->group_count * sizeof(gid_t));
    append_string(request, is_plugin ? daemon->host_path : argv[0]);
    append_string(request, account->name);
    append_string(request, directory ? directory : home_of(task, account));
    append_string(request, task->name);
    append_args(request, daemon, job);

    /* With no folder, the run fails to start. */
    bool has_cgroup = needs_cgroup(daemon, job);
    g_autofree char *cgroup = has_cgroup ? pool_cgroups_folder(daemon->cgroups, job->pool) : NULL;
    append_string(request, cgroup);
    append_string(request, output_path);
    append_preface(request, lookup);
    uint32_t argument_count = append_list(request, argv);
    uint32_t variable_count =
        append_list(request, (const char *const *)environment.variables->pdata);
    size_t input_length;
    const char *input = lookup && lookup->input ? g_bytes_get_data(lookup->input, &input_length)
                                                : job_input(job, &input_length);
    g_string_append_len(request, input, input_length);
    g_ptr_array_unref(environment.variables);
    g_string_chunk_free(environment.strings);

    struct request_header *header = request_header_of(request);
    set_traits(&header->traits, job, account);
    header->traits.has_cgroup = has_cgroup;
    share_out_limits(&header->traits, daemon, job);
    header->verb = verb_of(task);
    header->kill_signal = task->kill_signal;
    header->run = job->spec->id;
    header->attempt = job->spec->attempt;
    header->umask = submission ? submission->umask : task->umask;
    header->cpu_limit = task->limits.cpu_time;
    header->directory_is_optional = !directory;
    header->argument_count = argument_count;
    header->variable_count = variable_count;
    header->input_length = input_length;
    return request;
}

GString *request_host_signature(GString *request, const char *pool)
{
    const struct request_header *header = request_header_of(request);
    const char *next = (const char *)(header + 1);
    size_t groups_size = header->traits.group_count * sizeof(gid_t);
    GString *signature = g_string_sized_new(sizeof header->traits + 64);
    g_string_append_len(signature, (const char *)&header->traits, sizeof header->traits);
    g_string_append_len(signature, next, groups_size);
    append_string(signature, pool);

    next += groups_size;
    uint32_t first_variable = REQUEST_STRING_COUNT + header->argument_count;
    for (uint32_t i = 0; i < first_variable + header->variable_count; i++, next += strlen(next) + 1)
        if (i >= first_variable && is_start_up_variable(next))
            append_string(signature, next);
    return signature;
}
