/* The values of `cron` and `not_during`. */
#include "base/text.h"
#include "config/bounds.h"
#include "config/loader.h"
#include "config/values.h"

#include <string.h>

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

static json_t *describe_quiet(const struct key *key, const void *conf)
{
    return list_value.describe(key, conf);
}

const struct value_type quiet_value = {
    .storage = STORED_STRINGS,
    .parse = parse_quiet,
    .describe = describe_quiet,
};
