/* Loads and checks a config's plugins. No plugin code runs in the daemon here, and none runs with
 * more rights than its task would have. */
#include "supervise/system_runner.h"

#include "base/fd.h"
#include "config/trust.h"
#include "plugin/host.h"
#include "plugin/plugin_task.h"

#define ANSWER_TIME (10 * USEC_SEC)

/* Tasks that one host can check. */
struct batch {
    const struct system *system;
    GPtrArray *tasks;
    char *path;

    /* The first task, less what only its runs need. */
    struct task_conf stand_in;
    struct setting setting;

    void (*complain)(void *loader, const struct task_conf *task, const char *key,
                     const char *message);
    void *loader;
};

static bool is_path(const char *plugin)
{
    return strchr(plugin, '/');
}

/* A relative path counts from the folder of the config file that holds it. */
static char *locate(const struct system *system, const struct task_conf *task)
{
    if (!is_path(task->plugin))
        return g_strconcat(system->helper_dir, "/plugins/", task->plugin,
                           g_str_has_suffix(task->plugin, ".so") ? "" : ".so", NULL);
    if (g_path_is_absolute(task->plugin))
        return g_strdup(task->plugin);
    g_autofree char *folder = g_path_get_dirname(task->origin);
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
    return g_canonicalize_filename(task->plugin, absolute);
}

static bool try_setting(struct batch *batch, char **error)
{
    struct job job = { .task = &batch->stand_in, .spec = &(struct run_spec){ 0 } };
    g_clear_pointer(error, g_free);
    if (setting_init(&batch->setting, batch->system, &job, &(struct output){ 0 }, error))
        return true;
    setting_clear(&batch->setting);
    return false;
}

/* An env_file or a user that is missing now may be there by the time of the run. */
static bool find_setting(struct batch *batch, char **error)
{
    struct task_conf *task = &batch->stand_in;
    *task = *(struct task_conf *)batch->tasks->pdata[0];
    task->limits = (struct task_limits){ 0 };
    task->has_nice = false;
    if (geteuid() != 0 && !batch->system->ledger) /* --check, perhaps of root's config */
        task->user = task->group = NULL;
    if (try_setting(batch, error))
        return true;
    task->env_file = NULL;
    if (try_setting(batch, error))
        return true;
    task->user = geteuid() == 0 ? "nobody" : NULL;
    task->group = NULL;
    return try_setting(batch, error);
}

static struct host *start_host(const struct batch *batch, int plugin_fd, GString *request,
                               char **error)
{
    struct job_outcome outcome = { 0 };
    struct host *host =
        host_start(batch->system, &batch->stand_in, &batch->setting, plugin_fd, &outcome);
    if (!host) {
        *error = outcome.error;
        return NULL;
    }
    struct quiet_watch quiet;
    host_request_end(request, NULL, 0);
    host_send(host, request, quiet_watch_init(&quiet, g_get_monotonic_time() + ANSWER_TIME));
    return host;
}

/* A host that gives no answer is killed, and the reply says how it ended. */
static void await_reply(const struct batch *batch, struct host *host, struct host_reply *reply)
{
    struct quiet_watch quiet;
    usec_t deadline = g_get_monotonic_time() + ANSWER_TIME;
    if (host_receive(host, reply, quiet_watch_init(&quiet, deadline)))
        return;

    bool is_late = g_get_monotonic_time() >= deadline;
    struct job_outcome outcome = { 0 };
    host_wind_up(host, true, quiet_watch_init(&quiet, 0));
    host_reap(host, &batch->setting, &outcome);
    *reply = (struct host_reply){ .verdict = HOST_CANNOT_LOAD };
    g_snprintf(reply->message, sizeof reply->message, "while it was checked, %s",
               is_late ? "the plugin hung" : outcome.error);
    g_free(outcome.error);
}

/* A check leaves nothing to tear down. */
static void end_host(struct host *host)
{
    host_free(host, g_get_monotonic_time());
}

static bool copy_as_user(const struct batch *batch, int copy_fd, char **error)
{
    g_autoptr(GString) request = host_request_new(&(struct host_request){ .verb = HOST_COPY });
    host_request_add(request, batch->path);
    struct host *host = start_host(batch, copy_fd, request, error);
    if (!host)
        return false;

    struct host_reply reply;
    await_reply(batch, host, &reply);
    end_host(host);
    if (reply.verdict != HOST_OK)
        *error = g_strdup_printf("%s (as user %s)", reply.message, batch->setting.account->name);
    return reply.verdict == HOST_OK;
}

/* The plugin folder is the daemon's own. Any other path is opened with the task's rights. */
static struct plugin_file *read_file(const struct batch *batch, char **error)
{
    struct stat status;
    if (stat(batch->path, &status) == 0 && S_ISREG(status.st_mode) &&
        (*error = file_distrust(batch->path, &status)))
        return NULL;

    int copy_fd = plugin_copy_new();
    if (copy_fd < 0) {
        *error = g_strdup(g_strerror(errno));
        return NULL;
    }
    bool as_user = batch->setting.account->ids && is_path(batch->stand_in.plugin);
    if (as_user ? copy_as_user(batch, copy_fd, error)
                : plugin_copy_fill(copy_fd, batch->path, error))
        return plugin_file_new(copy_fd, error);
    close(copy_fd);
    return NULL;
}

static const char *args_of(const struct task_conf *task)
{
    return task->plugin_args ? task->plugin_args : "";
}

/* Fills faults, which maps each distinct args to what is wrong with it, or to NULL. */
static bool check_args(const struct batch *batch, int plugin_fd, GHashTable *faults, char **error)
{
    g_autoptr(GString) request = host_request_new(&(struct host_request){ .verb = HOST_CHECK });
    g_autoptr(GPtrArray) asked = g_ptr_array_new();
    for (guint i = 0; i < batch->tasks->len; i++) {
        char *args = (char *)args_of(batch->tasks->pdata[i]);
        if (g_hash_table_insert(faults, args, NULL)) {
            g_ptr_array_add(asked, args);
            host_request_add(request, args);
        }
    }
    struct host *host = start_host(batch, plugin_fd, request, error);
    if (!host)
        return false;

    struct host_reply reply = { .verdict = HOST_OK };
    for (guint i = 0; i < asked->len && reply.verdict != HOST_CANNOT_LOAD; i++) {
        await_reply(batch, host, &reply);
        if (reply.verdict == HOST_CANNOT_LOAD && i == 0)
            *error = g_strdup(reply.message);
        else if (reply.verdict != HOST_OK)
            g_hash_table_insert(faults, asked->pdata[i], g_strdup(reply.message));
    }
    end_host(host);
    return !*error;
}

static void attach_tasks(const struct batch *batch, struct plugin_file *file, GHashTable *faults)
{
    struct plugin_group *group = plugin_group_new(batch->system, file);
    for (guint i = 0; i < batch->tasks->len; i++) {
        struct task_conf *task = batch->tasks->pdata[i];
        const char *fault = g_hash_table_lookup(faults, args_of(task));
        if (fault) {
            g_autofree char *message = g_strdup_printf("for plugin %s, %s", task->plugin, fault);
            batch->complain(batch->loader, task, "args", message);
        } else {
            plugin_task_attach(task, group);
        }
    }
    plugin_group_unref(group);
}

static bool load_batch(struct batch *batch, char **error)
{
    if (!find_setting(batch, error))
        return false;
    g_autoptr(GHashTable) faults = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct plugin_file *file = read_file(batch, error);
    bool is_loaded = file && check_args(batch, plugin_file_fd(file), faults, error);
    if (is_loaded)
        attach_tasks(batch, file, faults);
    else
        plugin_file_unref(file);
    setting_clear(&batch->setting);
    return is_loaded;
}

static void prepare_batch(struct batch *batch)
{
    g_autofree char *error = NULL;
    if (!load_batch(batch, &error)) {
        g_autofree char *message = g_strdup_printf("cannot load %s: %s", batch->path, error);
        for (guint i = 0; i < batch->tasks->len; i++)
            batch->complain(batch->loader, batch->tasks->pdata[i], "plugin", message);
    }
    g_ptr_array_unref(batch->tasks);
    g_free(batch->path);
    g_free(batch);
}

static char *batch_key(const char *path, const struct task_conf *task)
{
    GString *key = g_string_new(path);
    g_string_append(g_string_append_c(key, '\n'), task->user ? task->user : "");
    g_string_append(g_string_append_c(key, '\n'), task->group ? task->group : "");
    for (const char *const *entry = task->env; entry && *entry; entry++)
        if (is_start_up_variable(*entry))
            g_string_append(g_string_append_c(key, '\n'), *entry);
    return g_string_free(key, false);
}

void system_runner_prepare(void *runner, struct config *config,
                           void (*complain)(void *loader, const struct task_conf *task,
                                            const char *key, const char *message),
                           void *loader)
{
    g_autoptr(GHashTable) batches = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < config->task_count; i++) {
        struct task_conf *task = config->tasks[i];
        if (task->action != ACTION_PLUGIN)
            continue;
        g_autofree char *path = locate(runner, task);
        g_autofree char *key = batch_key(path, task);
        struct batch *batch = g_hash_table_lookup(batches, key);
        if (!batch) {
            batch = g_new(struct batch, 1);
            *batch = (struct batch){
                .system = runner,
                .tasks = g_ptr_array_new(),
                .path = g_steal_pointer(&path),
                .complain = complain,
                .loader = loader,
            };
            g_hash_table_insert(batches, g_steal_pointer(&key), batch);
        }
        g_ptr_array_add(batch->tasks, task);
    }

    GHashTableIter each;
    g_hash_table_iter_init(&each, batches);
    for (void *batch; g_hash_table_iter_next(&each, NULL, &batch);)
        prepare_batch(batch);
}
