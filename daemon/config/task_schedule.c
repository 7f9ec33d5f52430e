/* From a task's schedule keys to its struct schedule. */
#include "base/text.h"
#include "config/bounds.h"
#include "config/loader.h"
#include "config/words.h"

#include <string.h>
#include <sys/utsname.h>

/* A list is kept as one text, which cron_parse() takes apart. */
static char *parse_cron(struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    if (!config_setting_is_list(setting))
        return text_value.parse(loader, key, setting, conf);
    char *fault = list_value.parse(loader, key, setting, conf);
    char **items = (char **)key_pointer(key, conf);
    key_set_pointer(key, conf,
                    items ? loader_scratch(loader, g_strjoinv(CRON_SEPARATOR, items)) : NULL);
    return fault || items ? fault : g_strdup("is empty; for no schedule, leave it out");
}

static json_t *describe_cron(const struct key *key, const void *conf)
{
    const char *text = key_pointer(key, conf);
    if (!text || !strstr(text, CRON_SEPARATOR))
        return describe_text(key, conf);
    g_auto(GStrv) items = g_strsplit(text, CRON_SEPARATOR, -1);
    json_t *array = json_array();
    FOR_EACH_STRING (item, items)
        json_array_append_new(array, json_string(*item));
    return array;
}

const struct value_type cron_value = {
    .storage = STORED_STRING,
    .parse = parse_cron,
    .describe = describe_cron,
};

static void read_quiet_file(struct loader *loader, const char *path, struct quiet *quiet,
                            GPtrArray *items)
{
    struct position at = { findings_add_file(&loader->findings, path), 1 };
    char *text = loader_attachment(loader, at.file, path);
    for (char *rest = loader_scratch(loader, text), *line;
         items->len <= LIST_MAX && (line = strsep(&rest, "\n")); at.line++) {
        g_autofree char *error = NULL;
        line[strcspn(line, "#")] = '\0';
        if (!*g_strstrip(line))
            continue;
        if (quiet_add(quiet, line, &error))
            g_ptr_array_add(items, line);
        else
            findings_error(&loader->findings, at, "%s", error);
    }
}

static char *parse_quiet(struct loader *loader, const struct key *key,
                         const config_setting_t *setting, void *conf)
{
    struct task_conf *task = conf;
    char *fault = list_value.parse(loader, key, setting, conf);
    struct quiet *quiet = quiet_new();
    g_ptr_array_add(loader->quiets, quiet);

    GPtrArray *items = g_ptr_array_new();
    for (const char *const *item = task->not_during; !fault && item && *item; item++) {
        if (**item == '/')
            read_quiet_file(loader, *item, quiet, items);
        else if (quiet_add(quiet, *item, &fault))
            g_ptr_array_add(items, (char *)*item);
    }
    if (!fault && items->len > LIST_MAX)
        fault = g_strdup("has more than the limit of " G_STRINGIFY(LIST_MAX) " items");

    bool is_given = task->not_during != NULL;
    task->schedule.quiet = items->len ? quiet : NULL;
    g_ptr_array_add(items, NULL);
    task->not_during = loader_scratch(loader, g_ptr_array_free(items, false));
    if (!is_given)
        task->not_during = NULL;
    return fault;
}

const struct value_type quiet_value = {
    .storage = STORED_STRINGS,
    .parse = parse_quiet,
    .describe = describe_list,
};

static struct zone *loader_zone(struct loader *loader, const char *name, char **error)
{
    struct zone *zone = name ? g_hash_table_lookup(loader->zones, name) : loader->host_zone;
    if (zone)
        return zone;
    zone = zone_open(name, error);
    if (!name)
        loader->host_zone = zone;
    else if (zone)
        g_hash_table_insert(loader->zones, g_strdup(name), zone);
    return zone;
}

static char *parse_zone(struct loader *loader, const struct key *key,
                        const config_setting_t *setting, void *conf)
{
    const char *name = NULL;
    char *fault = read_text(key, setting, &name);
    if (!fault)
        key_set_pointer(key, conf, loader_zone(loader, name, &fault));
    return fault;
}

static json_t *describe_zone(const struct key *key, const void *conf)
{
    return json_string(zone_name(key_pointer(key, conf)));
}

static bool zone_equal(const void *a, const void *b)
{
    return strcmp(zone_name(((const struct task_conf *)a)->schedule.zone),
                  zone_name(((const struct task_conf *)b)->schedule.zone)) == 0;
}

const struct value_type zone_value = {
    .parse = parse_zone,
    .describe = describe_zone,
    .equal = zone_equal,
};

struct cron_entry {
    struct cron *cron;
    char *error;
    GPtrArray *warnings;
};

void cron_entry_free(void *item)
{
    struct cron_entry *entry = item;
    cron_unref(entry->cron);
    g_free(entry->error);
    g_ptr_array_unref(entry->warnings);
    g_free(entry);
}

static bool is_reboot(const char *text)
{
    text += strspn(text, " \t");
    size_t length = strcspn(text, " \t");
    return spells_keyword(text, length, "@reboot") && !text[length + strspn(text + length, " \t")];
}

static void read_cron(struct loader *loader, const struct place *place, struct schedule *schedule)
{
    if (is_reboot(schedule->text)) {
        schedule->kind = SCHEDULE_REBOOT;
        return;
    }
    struct cron_entry *entry = g_hash_table_lookup(loader->crons, schedule->text);
    if (!entry) {
        entry = g_new0(struct cron_entry, 1);
        entry->warnings = g_ptr_array_new_with_free_func(g_free);
        entry->cron = cron_parse(schedule->text, entry->warnings, &entry->error);
        g_hash_table_insert(loader->crons, g_strdup(schedule->text), entry);
    }
    schedule->cron = entry->cron;
    if (!entry->cron)
        key_error(loader, place, KEY_CRON, "%s", entry->error);
    for (unsigned i = 0; i < entry->warnings->len; i++)
        key_warning(loader, place, KEY_CRON, "%s", (char *)entry->warnings->pdata[i]);
}

static void read_at(struct loader *loader, const struct place *place, struct schedule *schedule)
{
    g_autofree char *error = NULL;
    if (!zone_parse_time(schedule->zone, schedule->text, &schedule->at, &error))
        key_error(loader, place, KEY_AT, "%s", error);
    else if (loader->options->now && schedule->at <= loader->options->now)
        key_warning(loader, place, KEY_AT, "\"%s\" is in the past; correct it, or remove the task",
                    schedule->text);
}

static void apply_fleet_scope(struct loader *loader, const struct place *place,
                              struct task_conf *task)
{
    enum schedule_kind kind = task->schedule.kind;
    if (kind == SCHEDULE_FIXED_RATE) {
        task->schedule.kind = SCHEDULE_EPOCH_RATE;
    } else if (kind == SCHEDULE_NONE && (place->inherited & KEY_BIT(KEY_SCOPE))) {
        task->scope = SCOPE_HOST; /* a chained task runs where its parent did */
    } else if (kind != SCHEDULE_CRON && kind != SCHEDULE_AT && !place->has_unknown_key) {
        findings_error(&loader->findings,
                       place->given & KEY_BIT(KEY_SCOPE) ? key_position(loader, place, KEY_SCOPE)
                                                         : place->start,
                       "scope: \"fleet\" needs due times that all hosts agree on; use cron (not "
                       "@reboot), at or fixed_rate, or set scope = \"host\"");
    }
    if (task->scope == SCOPE_FLEET && task->action == ACTION_PLUGIN && task->in_process)
        key_error(loader, place, KEY_IN_PROCESS,
                  "does not go with scope = \"fleet\", as nothing could stop the run when its "
                  "lease ends; remove it");
}

void task_read_schedule(struct loader *loader, struct place *place, struct task_conf *task)
{
    struct schedule *schedule = &task->schedule;
    if (!schedule->zone) {
        g_autofree char *error = NULL;
        schedule->zone = loader_zone(loader, NULL, &error);
        if (error)
            key_error(loader, place, KEY_TIMEZONE, "%s", error);
    }

    key_set set = place->given | place->inherited, keys = set & SCHEDULE_KEYS;
    if (keys)
        schedule->kind = section_keys[SECTION_TASK][first_key(keys)].variant;
    if ((place->bad & keys) || !schedule->zone)
        return;

    if (schedule->kind == SCHEDULE_CRON) {
        schedule->period = 0;
        read_cron(loader, place, schedule);
        if (!(set & KEY_BIT(KEY_MISSED)))
            task->missed = MISSED_SKIP;
    } else if (schedule->kind == SCHEDULE_AT) {
        schedule->period = 0;
        read_at(loader, place, schedule);
    }
    if (keys && (place->given & KEY_BIT(KEY_NOT_DURING)) &&
        quiet_end(schedule->quiet, schedule->zone, loader->options->now) == USEC_NEVER)
        key_error(loader, place, KEY_NOT_DURING, "leaves no time to run; use enabled = false");
    if (task->scope == SCOPE_FLEET)
        apply_fleet_scope(loader, place, task);
}

void task_settle_delay(struct task_conf *task)
{
    if (task->schedule.kind == SCHEDULE_DELAY) {
        task->schedule.initial_delay = task->schedule.period;
        task->schedule.period = 0;
    }
}

void task_spread_jitter(struct task_conf *task, const char *fleet)
{
    struct utsname host;
    if (task->jitter && uname(&host) == 0)
        task->schedule.jitter = schedule_jitter(task->scope == SCOPE_FLEET ? fleet : host.nodename,
                                                task->name, task->jitter);
}
