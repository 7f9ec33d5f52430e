/* The `alerts` groups, and the tasks that send what they route. */
#include "base/text.h"
#include "config/loader.h"

#include <string.h>

#define WEBHOOK_TASK "@webhook"
enum { ALERT_TASK_RETRIES = 10 };

_Static_assert(offsetof(struct config, alerts) == 0 && offsetof(struct task_conf, alerts) == 0,
               "one table of keys fills both");

static bool has_route(const struct alerts_conf *alerts)
{
    return alerts->mail_to || alerts->webhook || alerts->task;
}

static char *parse_alerts(struct loader *loader, const struct key *key,
                          const config_setting_t *setting, void *conf)
{
    struct alerts_conf *alerts = conf;
    bool is_off =
        config_setting_type(setting) == CONFIG_TYPE_BOOL && !config_setting_get_bool(setting);
    size_t errors = loader->findings.errors;
    key_reset(key, conf);
    char *fault = is_off ? NULL : group_value.parse(loader, key, setting, conf);
    alerts->is_given = true;
    if (fault || is_off || has_route(alerts) || loader->findings.errors > errors ||
        loader->piece->state != PIECE_SOUND)
        return fault;
    return g_strdup("needs mail_to, webhook or task; to send none, write alerts = false");
}

static json_t *describe_alerts(const struct key *key, const void *conf)
{
    const struct alerts_conf *alerts = conf;
    if (!alerts->is_given)
        return NULL;
    return has_route(alerts) ? group_value.describe(key, conf) : json_false();
}

const struct value_type alerts_value = {
    .storage = STORED_MEMBERS,
    .parse = parse_alerts,
    .describe = describe_alerts,
};

static char *webhook_args(const char *url)
{
    json_auto_t *args = json_pack("{ss s[s] sb}", "url", url, "headers",
                                  "Content-Type: application/json", "send_input", true);
    return json_dumps(args, JSON_COMPACT | JSON_SORT_KEYS);
}

/* It is named after its first user, not its URL, so that the messages that wait for a mistyped URL
 * go to the corrected one. Its faults are reported at `at`. */
static const char *add_webhook_task(struct loader *loader, const char *url, const char *user,
                                    struct position at)
{
    g_autofree char *name = g_strjoin(":", WEBHOOK_TASK, user, NULL);
    g_autofree char *args = webhook_args(url);
    g_autofree char *origin =
        g_strdup_printf("%s:%u", findings_file(&loader->findings, at), at.line);
    static const char *const proxies[] = { "http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy",
                                           "ALL_PROXY",  "no_proxy",    "NO_PROXY",    NULL };

    struct task_conf draft = task_draft(ACTION_PLUGIN, origin);
    draft.name = name;
    draft.pool = POOL_OVERFLOW;
    draft.plugin = HTTP_PLUGIN;
    draft.plugin_args = args;
    draft.inherit_env = proxies;
    task_conf_make_sender(&draft);

    struct task_conf *task = task_conf_seal(&draft, KEY_BIT(KEY_NAME) | KEY_BIT(KEY_ARGS), NULL,
                                            &loader->bytes_expanded);
    task->schedule.zone = zone_open_host_or_utc();
    g_ptr_array_add(loader->tasks, task);
    g_array_append_val(loader->task_places, ((struct place){ SECTION_TASK, .start = at }));
    g_hash_table_insert(loader->task_indexes, (char *)task->name,
                        GSIZE_TO_POINTER(loader->tasks->len));
    loader->config->own_task_count++;
    return g_intern_string(name);
}

/* It must not wait in the pool whose trouble it reports, nor give up at the first failure. */
static void make_alert_task(struct loader *loader, size_t index)
{
    struct task_conf *task = task_at(loader, index);
    const struct place *place = place_at(loader, index);
    if (place->inherited & KEY_BIT(KEY_POOL))
        task->pool = POOL_DEFAULT;
    give_alert_timeout(loader, index);
    if (!(place->given & KEY_BIT(KEY_RETRIES)))
        task->retries = ALERT_TASK_RETRIES;
    task->sends_messages = true;
}

static void link_alert_task(struct loader *loader, const char *name, struct position at)
{
    size_t index;
    bool is_known = find_index(loader->task_indexes, name, &index);
    g_autofree char *unknown = is_known ? NULL : unknown_name(loader, "task", name);
    if (unknown)
        findings_error(&loader->findings, at, "alerts: %s", unknown);
    if (!is_known)
        return;
    make_alert_task(loader, index);
    if (task_at(loader, index)->stdin_text)
        findings_warning(&loader->findings, at,
                         "alerts: task \"%s\" has `stdin`, so it does not get the alert", name);
}

static void link_routes(struct loader *loader, GHashTable *webhook_tasks,
                        struct alerts_conf *alerts, const char *user, struct position at)
{
    if (alerts->mail_to && lint_lacks_sendmail(loader))
        findings_warning(&loader->findings, at, "alerts: " NO_SENDMAIL);
    if (alerts->task)
        link_alert_task(loader, alerts->task, at);
    if (!alerts->webhook)
        return;
    alerts->webhook_task = g_hash_table_lookup(webhook_tasks, alerts->webhook);
    if (!alerts->webhook_task)
        alerts->webhook_task = add_webhook_task(loader, alerts->webhook, user, at);
    g_hash_table_insert(webhook_tasks, (char *)alerts->webhook, (char *)alerts->webhook_task);
}

void alerts_link(struct loader *loader)
{
    g_autoptr(GHashTable) webhook_tasks = g_hash_table_new(g_str_hash, g_str_equal);
    size_t count = loader->tasks->len;
    link_routes(loader, webhook_tasks, &loader->config->alerts, NULL,
                loader->top_keys_set[TOP_ALERTS]);
    for (size_t i = 0; i < count && !loader_should_stop(loader); i++) {
        struct task_conf *task = task_at(loader, i);
        if (task->alerts.is_given && task->name)
            link_routes(loader, webhook_tasks, &task->alerts, task->name,
                        key_position(loader, place_at(loader, i), KEY_ALERTS));
    }
}
