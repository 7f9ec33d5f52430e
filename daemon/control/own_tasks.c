#include "control/own_tasks.h"

#include "supervise/account.h"

static bool names_peer(const char *operator_name, const struct peer *peer)
{
    uid_t uid;
    gid_t gid;
    if (*operator_name != '@')
        return account_find_uid(operator_name, &uid) && uid == peer->uid;
    return account_find_gid(operator_name + 1, &gid) && peer_is_in_group(peer, gid);
}

/* Each name is looked up once. */
static bool is_operator(const struct task_conf *task, const struct peer *peer, GHashTable *answers)
{
    for (const char *const *name = task->operators; name && *name; name++) {
        void *answer;
        if (!g_hash_table_lookup_extended(answers, *name, NULL, &answer)) {
            answer = GINT_TO_POINTER(names_peer(*name, peer));
            g_hash_table_insert(answers, (char *)*name, answer);
        }
        if (answer)
            return true;
    }
    return false;
}

struct own_tasks *own_tasks_new(struct config *config, const struct peer *peer)
{
    struct own_tasks *own = g_new(struct own_tasks, 1);
    *own = (struct own_tasks){
        .config = config,
        .names = g_hash_table_new(g_str_hash, g_str_equal),
        .user = account_name_of(peer->uid),
    };
    g_autoptr(GHashTable) answers = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < config->task_count; i++) {
        const struct task_conf *task = config->tasks[i];
        if ((task->owner && task->owner == peer->uid) || is_operator(task, peer, answers))
            g_hash_table_add(own->names, (char *)task->name);
    }
    return own;
}

void own_tasks_free(struct own_tasks *own)
{
    if (!own)
        return;
    g_hash_table_unref(own->names);
    config_unref(own->config);
    g_free(own->user);
    g_free(own);
}

json_t *own_task_describe(const struct task_conf *task)
{
    static const char *const shown[] = {
        "name",
        "description",
        "pool",
        "priority",
        "enabled",
        "operators",
        "command",
        "exec",
        "plugin",
        "shell",
        "delay",
        "at",
        "fixed_rate",
        "fixed_delay",
        "cron",
        "initial_delay",
        "timezone",
        "jitter",
        "overlap",
        "missed",
        "scope",
        "timeout",
        "kill_after",
        "retries",
        "retry_delay",
        "retry_max_delay",
        "stop_after_failures",
        "expect_success",
        "mail_to",
        "mail_on",
        "user",
        "group",
        "pam_session",
        "directory",
        "umask",
        "nice",
        "io_class",
        "kill_signal",
        "limits",
        "env",
        "output_limit",
        "keep_output",
        "merge_stderr",
        "origin",
    };
    json_auto_t *all = task_conf_describe(task);
    json_t *described = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
        if (json_object_get(all, shown[i]))
            json_object_set(described, shown[i], json_object_get(all, shown[i]));
    return described;
}

bool config_has_users(const struct config *config)
{
    for (size_t i = 0; !config->crontabs && i < config->task_count; i++)
        if (config->tasks[i]->operators)
            return true;
    return config->crontabs;
}
