#include "supervise/plugin_prepare.h"

#include "base/clock.h"
#include "base/fd.h"
#include "config/trust.h"
#include "supervise/parent.h"

#include <sys/socket.h>

#define ANSWER_TIME (10 * USEC_SEC)
enum { SUPERVISOR_TIMEOUT_MS = 30 * 1000, PARENT_TIMEOUT_MS = 3 * 1000 };

/* Each question to a host is a run, under a parent of supervisors that serves this config alone. */
struct checker {
    const struct daemon_setting *daemon;
    struct inbox *inbox;
    task_complaint *complain;
    void *loader;
    struct records *records;
    int parent, supervisor;
    struct message_buffer buffer;
};

/* Tasks that one host can check. */
struct check_batch {
    struct checker *checker;
    GPtrArray *tasks;
    char *path;

    /* The first task, less what only its runs need. */
    struct task_conf sample;
    struct lookup lookup;
};

/* A relative path counts from the folder of the config file that holds it. */
static char *locate(const char *helper_dir, const struct task_conf *task)
{
    if (!strchr(task->plugin, '/'))
        return g_strconcat(helper_dir, "/plugins/", task->plugin,
                           g_str_has_suffix(task->plugin, ".so") ? "" : ".so", NULL);
    if (g_path_is_absolute(task->plugin))
        return g_strdup(task->plugin);
    g_autofree char *folder = g_path_get_dirname(task->origin);
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
    return g_canonicalize_filename(task->plugin, absolute);
}

static bool try_lookup(struct check_batch *batch, char **error)
{
    lookup_clear(&batch->lookup);
    lookup_init(&batch->lookup, &(struct job){ .task = &batch->sample }, NULL);
    lookup_perform(&batch->lookup);
    g_free(*error);
    *error = g_strdup(batch->lookup.error);
    return !*error;
}

/* An env_file or a user that is missing now may be there by the time of the run. */
static bool find_user_and_env(struct check_batch *batch, char **error)
{
    struct task_conf *task = &batch->sample;
    *task = *(struct task_conf *)batch->tasks->pdata[0];
    task->limits = (struct task_limits){ 0 };
    task->has_nice = false;
    task->io_class = IO_UNCHANGED;
    if (geteuid() != 0 &&
        !batch->checker->daemon->socket_path) /* --check, perhaps of root's config */
        task->user = task->group = NULL;
    if (try_lookup(batch, error))
        return true;
    task->env_file = NULL;
    if (try_lookup(batch, error))
        return true;
    task->user = geteuid() == 0 ? "nobody" : NULL;
    task->group = NULL;
    return try_lookup(batch, error);
}

static char *describe_shortage(int error)
{
    return describe_start_failure((struct start_failure){ START_RESOURCES, error }, HOST_NAME);
}

static bool start_supervisor(struct checker *checker, char **error)
{
    pid_t pid;
    if (!checker->records && !(checker->records = records_open(NULL, NULL))) {
        *error = describe_shortage(errno);
        return false;
    }
    if (checker->parent < 0)
        checker->parent = parent_start(checker->daemon, checker->records, &pid, error);
    if (checker->parent < 0)
        return false;

    struct envelope greeting = { 0 };
    checker->supervisor = parent_fork(checker->parent);
    int failure = checker->supervisor < 0 ? errno : EPROTO;
    if (checker->supervisor >= 0)
        message_await(checker->supervisor, SUPERVISOR_TIMEOUT_MS, &checker->buffer, &greeting);
    if (greeting.message.kind == MESSAGE_READY)
        return true;
    *error = describe_shortage(greeting.message.number ? greeting.message.number : failure);
    fd_close(&checker->supervisor);
    return false;
}

/* Drops what the plugin prints. Gives up the supervisor if its host can take no more. */
static void await_end(struct checker *checker, struct record *record)
{
    struct envelope news;
    while (message_await(checker->supervisor, SUPERVISOR_TIMEOUT_MS, &checker->buffer, &news) ==
               MESSAGE_ARRIVED &&
           (news.message.kind != MESSAGE_STATE || news.message.number != RECORD_DONE))
        continue;
    if (news.message.kind != MESSAGE_STATE || !(news.message.flags & MESSAGE_IS_REUSABLE))
        fd_close(&checker->supervisor);
    if (record_state(record) != RECORD_DONE)
        record_give_up(record);
}

static char *fault_in(struct record *record)
{
    struct job_outcome outcome = record_outcome(record);
    if (record->is_reply || record->failed_step != START_DONE)
        return outcome.ok || outcome.error ? outcome.error : g_strdup("it failed");
    g_autofree char *error = outcome.error;
    return g_strconcat("while it was checked, ",
                       outcome.stopped_as == RESULT_TIMEOUT ? "the plugin hung" : error, NULL);
}

/* Returns what is wrong, or NULL. Starts a host unless the last one is still there. */
static char *ask(struct check_batch *batch, int plugin_fd, enum request_verb verb, const char *args)
{
    struct checker *checker = batch->checker;
    bool has_host = checker->supervisor >= 0;
    char *error = NULL;
    if (!has_host && !start_supervisor(checker, &error))
        return error;
    struct record *record = records_take(checker->records);
    if (!record) {
        error = describe_shortage(errno);
        fd_close(&checker->supervisor);
        return error;
    }

    batch->sample.plugin_args = args;
    struct job job = {
        .task = &batch->sample,
        .spec = &(struct run_spec){ 0 },
        .pool = &(struct pool_conf){ .name = batch->sample.pool },
        .deadlines.timeout_at = boot_time() + ANSWER_TIME,
    };
    g_autoptr(GString) request = request_new(checker->daemon, &job, &batch->lookup, NULL);
    request_header_of(request)->verb = verb;
    struct orders orders = { .lease_term_at = USEC_NEVER,
                             .lease_kill_at = USEC_NEVER,
                             .hold_position = OUTPUT_POSITION_NONE };
    record_offer(record, &job, &orders, 0);
    record->keep_output = 0;

    struct start_failure failure =
        send_start(checker->supervisor, checker->daemon, checker->records, record, request,
                   has_host ? -1 : plugin_fd);
    if (failure.step == START_DONE) {
        await_end(checker, record);
        error = fault_in(record);
    } else {
        error = describe_start_failure(failure, checker->daemon->host_path);
        fd_close(&checker->supervisor);
    }
    if (checker->supervisor >= 0)
        records_release(checker->records, record);
    return error;
}

static struct plugin_group *read_file(const struct check_batch *batch, char **error)
{
    const struct account *account = &batch->lookup.account;
    const struct task_conf *task = batch->tasks->pdata[0];
    bool has_own_user = task->user && g_strcmp0(task->user, batch->sample.user) == 0;
    int fd = trusted_open(batch->path,
                          has_own_user ? &(struct task_user){ account->uid, account->gid } : NULL,
                          error);
    if (fd < 0 && !*error)
        *error = g_strdup(g_strerror(errno));
    struct plugin_group *group =
        fd < 0 ? NULL : plugin_group_new(fd, inbox_dispose, batch->checker->inbox, error);
    fd_close(&fd);
    return group;
}

static const char *args_of(const struct task_conf *task)
{
    return task->plugin_args ? task->plugin_args : "";
}

/* Fills faults, which maps each distinct args to what is wrong with it, or to NULL. */
static bool check_args(struct check_batch *batch, int plugin_fd, GHashTable *faults, char **error)
{
    for (guint i = 0; i < batch->tasks->len; i++) {
        char *args = (char *)args_of(batch->tasks->pdata[i]);
        if (g_hash_table_contains(faults, args))
            continue;
        char *fault = ask(batch, plugin_fd, REQUEST_PLUGIN_CHECK, args);
        bool has_lost_host = fault && batch->checker->supervisor < 0;
        if (has_lost_host && i == 0)
            *error = fault;
        else
            g_hash_table_insert(faults, args, fault);
        if (has_lost_host)
            break;
    }
    fd_close(&batch->checker->supervisor);
    return !*error;
}

static bool load_batch(struct check_batch *batch, char **error)
{
    struct plugin_group *group = find_user_and_env(batch, error) ? read_file(batch, error) : NULL;
    if (!group)
        return false;
    g_autoptr(GHashTable) faults = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    bool is_loaded = check_args(batch, plugin_group_fd(group), faults, error);
    for (guint i = 0; is_loaded && i < batch->tasks->len; i++) {
        struct task_conf *task = batch->tasks->pdata[i];
        const char *fault = g_hash_table_lookup(faults, args_of(task));
        if (fault) {
            g_autofree char *message = g_strdup_printf("for plugin %s, %s", task->plugin, fault);
            batch->checker->complain(batch->checker->loader, task, "args", message);
        } else {
            plugin_task_attach(task, group);
        }
    }
    plugin_group_unref(group);
    return is_loaded;
}

static void prepare_batch(struct checker *checker, GPtrArray *tasks)
{
    g_autofree char *path = locate(checker->daemon->helper_dir, tasks->pdata[0]);
    struct check_batch batch = { checker, tasks, .path = path };
    g_autofree char *error = NULL;
    if (!load_batch(&batch, &error)) {
        g_autofree char *message = g_strdup_printf("cannot load %s: %s", path, error);
        for (guint i = 0; i < tasks->len; i++)
            checker->complain(checker->loader, tasks->pdata[i], "plugin", message);
    }
    lookup_clear(&batch.lookup);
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

void plugins_prepare(const struct daemon_setting *daemon, struct inbox *inbox,
                     struct config *config, task_complaint *complain, void *loader)
{
    g_autoptr(GHashTable) batches =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < config->task_count; i++) {
        if (config->tasks[i]->action != ACTION_PLUGIN)
            continue;
        g_autofree char *path = locate(daemon->helper_dir, config->tasks[i]);
        g_autofree char *key = batch_key(path, config->tasks[i]);
        if (!g_hash_table_contains(batches, key))
            g_hash_table_insert(batches, g_strdup(key), g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(batches, key), config->tasks[i]);
    }

    struct checker *checker = g_new(struct checker, 1);
    *checker = (struct checker){ daemon, inbox, complain, loader, .parent = -1, .supervisor = -1 };
    GHashTableIter each;
    g_hash_table_iter_init(&each, batches);
    for (void *tasks; g_hash_table_iter_next(&each, NULL, &tasks);)
        prepare_batch(checker, tasks);
    if (checker->parent >= 0 && shutdown(checker->parent, SHUT_WR) == 0)
        fd_wait_readable(checker->parent, PARENT_TIMEOUT_MS);
    fd_close(&checker->parent);
    records_free(checker->records);
    g_free(checker);
}
