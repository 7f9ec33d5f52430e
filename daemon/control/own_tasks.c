#include "control/own_tasks.h"

#include "base/numbers.h"
#include "base/text.h"
#include "control/rows.h"
#include "report/format.h"
#include "supervise/account.h"

#include <string.h>

static bool names_peer(const char *operator_name, const struct peer *peer)
{
    uid_t uid;
    gid_t gid;
    if (*operator_name != '@')
        return account_find_uid(operator_name, &uid) && uid == peer->uid;
    return account_find_gid(operator_name + 1, &gid, NULL) && peer_is_in_group(peer, gid);
}

/* With `answers`, each name is looked up once. */
static bool is_own(const struct task_conf *task, const struct peer *peer, GHashTable *answers)
{
    FOR_EACH_STRING (name, task->operators) {
        void *answer;
        if (!g_hash_table_lookup_extended(answers, *name, NULL, &answer)) {
            answer = GINT_TO_POINTER(names_peer(*name, peer));
            g_hash_table_insert(answers, g_strdup(*name), answer);
        }
        if (answer)
            return true;
    }
    return task->owner && task->owner == peer->uid;
}

static void clear_view(void *view)
{
    task_conf_unref(((struct task_view *)view)->conf);
}

/* The engine's task may be newer than the config, and so is judged again. */
static void add_if_own(GArray *views, struct engine *engine, const char *task,
                       const struct peer *peer, GHashTable *answers)
{
    g_autoptr(GArray) found = engine_tasks(engine, task);
    const struct task_view *view = (void *)found->data;
    if (found->len && is_own(view->conf, peer, answers)) {
        task_conf_ref(view->conf);
        g_array_append_vals(views, view, 1);
    }
}

static GHashTable *answers_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct own_tasks *own_tasks_new(struct engine *engine, const struct peer *peer)
{
    struct own_tasks own = { g_array_new(FALSE, FALSE, sizeof(struct task_view)),
                             g_hash_table_new(g_str_hash, g_str_equal),
                             account_name_of(peer->uid) };
    g_array_set_clear_func(own.views, clear_view);
    g_autoptr(GHashTable) answers = answers_new();
    struct config *config = engine_config(engine);
    for (size_t i = 0; i < config->task_count; i++)
        if (is_own(config->tasks[i], peer, answers))
            add_if_own(own.views, engine, config->tasks[i]->name, peer, answers);
    config_unref(config);

    for (unsigned i = 0; i < own.views->len; i++) {
        struct task_view *view = &g_array_index(own.views, struct task_view, i);
        g_hash_table_insert(own.by_name, (char *)view->conf->name, view);
    }
    return g_memdup2(&own, sizeof own);
}

void own_tasks_free(struct own_tasks *own)
{
    if (!own)
        return;
    g_hash_table_unref(own->by_name);
    g_array_unref(own->views);
    g_free(own->user);
    g_free(own);
}

static const struct task_view *view_of(const struct own_tasks *own, const char *task)
{
    return task ? g_hash_table_lookup(own->by_name, task) : NULL;
}

bool own_tasks_have(const struct own_tasks *own, const char *task)
{
    return !own || view_of(own, task);
}

bool own_tasks_cover(const struct own_tasks *own, const char *task, uint64_t run, usec_t time)
{
    const struct task_view *view = own ? view_of(own, task) : NULL;
    if (!view)
        return !own;
    return run ? run >= view->tenure.first_run : time >= view->tenure.began;
}

bool own_tasks_cover_event(const struct own_tasks *own, const struct event *event)
{
    return own_tasks_cover(own, event->task, is_fleet_id(event->run) ? 0 : event->run, event->time);
}

bool own_task_is_still_own(const struct own_tasks *own, struct engine *engine,
                           const struct peer *peer, const char *task)
{
    if (!own)
        return true;
    g_autoptr(GArray) found = engine_tasks(engine, task);
    const struct task_view *before = view_of(own, task), *now = (void *)found->data;
    g_autoptr(GHashTable) answers = answers_new();
    return found->len && now->tenure.began == before->tenure.began &&
           (now->conf == before->conf || is_own(now->conf, peer, answers));
}

static const char **names_of(const struct own_tasks *own)
{
    return (const char **)g_hash_table_get_keys_as_array(own->by_name, NULL);
}

GPtrArray *own_history(const struct own_tasks *own, struct database *database,
                       struct history_query query, char **error)
{
    g_autofree const char **names = own && !query.task && !query.id ? names_of(own) : NULL;
    GPtrArray *events = names ? history_list_of_tasks(database, query, names, error)
                              : history_list(database, &query, error);
    for (unsigned i = own && events ? events->len : 0; i-- > 0;)
        if (!own_tasks_cover_event(own, events->pdata[i]))
            g_ptr_array_remove_index(events, i);
    return events;
}

static bool is_own_task(const void *own, const char *name)
{
    return own_tasks_have(own, name);
}

GArray *own_runs(const struct own_tasks *own, struct engine *engine, size_t limit)
{
    return own ? engine_runs_of(engine, limit, is_own_task, own) : engine_runs(engine, limit);
}

static int oldest_first(const void *a, const void *b)
{
    return COMPARE(((const struct alert_record *)a)->since,
                   ((const struct alert_record *)b)->since);
}

GArray *own_alerts(const struct own_tasks *own, struct engine *engine, size_t limit)
{
    if (!own)
        return engine_alerts(engine, limit);
    g_autofree const char **names = names_of(own);
    GArray *alerts = engine_alerts_named(engine, names);
    g_array_sort(alerts, oldest_first);
    for (unsigned i = 0; i < alerts->len; i++) {
        struct alert_record *alert = &g_array_index(alerts, struct alert_record, i);
        if (alert->reason == ALERT_DROPPED) /* it has the pool's counts */
            g_clear_pointer(&alert->text, g_free);
    }
    return g_array_set_size(alerts, MIN(alerts->len, limit));
}

/* The others name the run's parent, or a file of root's. */
static bool names_a_client(const char *origin)
{
    return origin && g_str_has_prefix(origin, "user ") && !g_str_has_suffix(origin, ")");
}

static void drop_pool_counts(json_t *row)
{
    FOR_EACH_STRING (key, STRING_LIST("pool_size", "active", "queued", "completed"))
        json_object_del(row, *key);
    const char *message = wire_text(row, "message");
    g_autofree char *start = g_strndup(message, g_strrstr(message, " [") - message);
    wire_set_text(row, "message", start);
}

json_t *own_event_row(const struct own_tasks *own, const struct event *event)
{
    struct event shown = *event;
    if (own) {
        shown.origin = names_a_client(event->origin) ? event->origin : NULL;
        shown.blocked_by = g_strcmp0(event->reason, "overlap") == 0 ? event->blocked_by : 0;
        shown.text = g_strcmp0(event->reason, "dependency") == 0 ? NULL : event->text;
        shown.params = event->flow ? NULL : event->params;
        shown.thread = NULL;
        shown.flow = 0;
    }
    json_t *row = event_json(&shown);
    if (own && event->kind == EVENT_REJECTED)
        drop_pool_counts(row);
    if (event->kind == EVENT_SKIPPED || event->kind == EVENT_MISSED)
        wire_set_text(row, "note", shown.text);
    return row;
}

json_t *own_run_row(const struct own_tasks *own, const struct run_view *run)
{
    struct run_view shown = *run;
    if (own) {
        shown.origin = names_a_client(run->origin) ? run->origin : NULL;
        shown.params = run->flow ? NULL : run->params;
        shown.thread = NULL;
        shown.flow = shown.blocked_by = 0;
    }
    return run_row(&shown);
}

/* A new key is left out until it is added here: it may name a task, or hold a secret of root's. */
json_t *own_config_row(const struct own_tasks *own, const struct task_conf *task)
{
    static const char shown[] =
        "name description pool priority enabled operators command exec plugin shell delay at "
        "fixed_rate fixed_delay cron initial_delay timezone jitter overlap missed scope timeout "
        "kill_after retries retry_delay retry_max_delay stop_after_failures expect_success "
        "mail_to mail_on user group pam_session directory umask nice io_class kill_signal limits "
        "env output_limit keep_output merge_stderr origin ";
    g_autoptr(json_t) all = task_conf_describe(task);
    if (!own)
        return g_steal_pointer(&all);
    json_t *row = json_object();
    g_auto(GStrv) keys = g_strsplit(shown, " ", -1);
    FOR_EACH_STRING (key, keys)
        if (json_object_get(all, *key))
            json_object_set(row, *key, json_object_get(all, *key));
    return row;
}

bool config_has_users(const struct config *config)
{
    for (size_t i = 0; !config->crontabs && i < config->task_count; i++)
        if (config->tasks[i]->operators)
            return true;
    return config->crontabs;
}
