#include "crontab/entry.h"

#include "crontab/names.h"

#define ERRORS_GROUP "errors"

void entry_context_init(struct entry_context *context, const char *state_dir)
{
    *context = (struct entry_context){
        .news = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev),
        .memory = g_key_file_new(),
        .memory_path = state_dir ? g_build_filename(state_dir, "crontabs", NULL) : NULL,
    };
    if (state_dir)
        g_key_file_load_from_file(context->memory, context->memory_path, G_KEY_FILE_NONE, NULL);
}

void entry_context_prepare(struct entry_context *context, const struct config *base)
{
    g_free(context->search_path);
    context->search_path = cron_search_path();
    zone_unref(context->plan.host_zone);
    context->plan.host_zone = zone_open_host_or_utc();
    context->plan.config = base;
}

void entry_context_save(struct entry_context *context)
{
    if (context->memory_path && context->memory_has_changed)
        context->memory_has_changed =
            !g_key_file_save_to_file(context->memory, context->memory_path, NULL);
}

void entry_context_clear(struct entry_context *context)
{
    g_free(context->search_path);
    zone_unref(context->plan.host_zone);
    g_key_file_unref(context->memory);
    g_free(context->memory_path);
    g_ptr_array_unref(context->news);
}

void crontab_entry_free(void *item)
{
    struct crontab_entry *entry = item;
    g_free(entry->path);
    g_free(entry->digest);
    g_ptr_array_unref(entry->tasks);
    g_free(entry);
}

static char *twins_group(const char *prefix)
{
    return g_strconcat("twins of ", prefix, "*", NULL);
}

static GHashTable *memory_twins(const struct entry_context *context, const char *prefix)
{
    GHashTable *twins = twin_table_new();
    g_autofree char *group = twins_group(prefix);
    if (!g_key_file_has_group(context->memory, group))
        return twins;
    g_auto(GStrv) names = g_key_file_get_keys(context->memory, group, NULL, NULL);
    for (char **name = names; *name; name++)
        g_hash_table_insert(twins, g_strdup(*name),
                            g_key_file_get_string_list(context->memory, group, *name, NULL, NULL));
    return twins;
}

static void memory_set_twins(struct entry_context *context, const char *prefix, GHashTable *twins)
{
    g_autofree char *group = twins_group(prefix);
    context->memory_has_changed |= g_key_file_remove_group(context->memory, group, NULL);
    GHashTableIter iterator;
    void *name, *times;
    g_hash_table_iter_init(&iterator, twins);
    while (g_hash_table_iter_next(&iterator, &name, &times)) {
        g_key_file_set_string_list(context->memory, group, name, times, g_strv_length(times));
        context->memory_has_changed = true;
    }
}

/* errors is NULL for none. Returns whether they differ from the last. */
static bool memory_set_errors(struct entry_context *context, const char *prefix, const char *errors)
{
    g_autofree char *key = g_strconcat(prefix, "*", NULL);
    g_autofree char *before = g_key_file_get_value(context->memory, ERRORS_GROUP, key, NULL);
    g_autofree char *digest =
        errors ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, errors, -1) : NULL;
    if (g_strcmp0(before, digest) == 0)
        return false;
    if (digest)
        g_key_file_set_value(context->memory, ERRORS_GROUP, key, digest);
    else
        g_key_file_remove_key(context->memory, ERRORS_GROUP, key, NULL);
    context->memory_has_changed = true;
    return true;
}

static void pass_on_diagnostics(struct entry_context *context, const struct crontab_file *file,
                                const struct crontab *crontab)
{
    g_autoptr(GString) errors = g_string_new(NULL);
    for (unsigned i = 0; i < crontab->diagnostics->len; i++) {
        const struct diagnostic *diagnostic = crontab->diagnostics->pdata[i];
        diagnostics_add(context->diagnostics, diagnostic->is_error, "%s", diagnostic->text);
        if (diagnostic->is_error)
            g_string_append_printf(errors, "%s\n", diagnostic->text);
    }
    if (!memory_set_errors(context, file->prefix, errors->len ? errors->str : NULL) ||
        !errors->len || file->trust == TRUST_ANY)
        return;
    char **news = g_new0(char *, NEWS_PARTS + 1);
    news[NEWS_OWNER] = g_strdup(file->user && !file->is_orphan ? file->user : "root");
    news[NEWS_PATH] = g_strdup(file->path);
    news[NEWS_ERRORS] = g_strdup(errors->str);
    g_ptr_array_add(context->news, news);
}

/* A job that had no twin is not in the memory, and must keep its name if it gets one. */
static void add_single_jobs(GHashTable *known, const struct crontab_entry *old)
{
    for (unsigned i = 0; old && i < old->tasks->len; i++) {
        const struct task_conf *task = old->tasks->pdata[i];
        task = task_conf_defaults(task) ? task_conf_defaults(task) : task;
        const char *times[] = { task->schedule.text ? task->schedule.text : TIMES_NEVER, NULL };
        if (!g_hash_table_contains(known, task->name))
            g_hash_table_insert(known, g_strdup(task->name), g_strdupv((char **)times));
    }
}

static GPtrArray *make_tasks(struct entry_context *context, const struct crontab_file *file,
                             const struct crontab_entry *old, const GString *text,
                             const char *refusal)
{
    bool is_lone = file->trust == TRUST_ANY;
    struct crontab_source source = {
        .dialect = is_lone ? DIALECT_CONTAINER : DIALECT_DEBIAN,
        .path = file->path,
        .user = file->user,
        .is_restricted = file->user && file->owner != 0,
        .search_path = is_lone ? NULL : context->search_path,
    };
    g_autoptr(Crontab) crontab = crontab_read(&source, text ? text->str : "", text ? text->len : 0);
    if (refusal)
        crontab_report(crontab, 0, true, "none of its jobs is run: %s", refusal);

    g_autoptr(GHashTable) known = memory_twins(context, file->prefix);
    add_single_jobs(known, old);
    g_autoptr(GHashTable) twins = crontab_name_for_good(crontab, file->prefix, known);
    if (!refusal)
        memory_set_twins(context, file->prefix, twins);

    struct task_plan plan = context->plan;
    plan.owner = file->owner;
    GPtrArray *tasks = crontab_make_tasks(crontab, &plan);
    pass_on_diagnostics(context, file, crontab);
    return tasks;
}

struct crontab_entry *crontab_entry_read(struct entry_context *context,
                                         const struct crontab_file *file, struct crontab_entry *old)
{
    g_autofree char *refusal = NULL;
    g_autoptr(GString) text = crontab_file_read(file->path, file->trust, file->owner, &refusal);
    if (!text && !refusal && file->trust == TRUST_ANY)
        refusal = g_strdup("there is no such file");
    if (!text && !refusal) {
        if (old)
            g_ptr_array_unref(make_tasks(context, file, NULL, NULL, NULL)); /* to forget it */
        return NULL;
    }
    if (file->is_orphan) {
        g_free(refusal);
        refusal = g_strdup("this host has no user of that name");
    }

    g_autofree char *sum =
        !text ? NULL : g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, text->len);
    g_autofree char *digest = g_strdup_printf("%u %s", file->owner, refusal ? refusal : sum);
    if (old && g_str_equal(old->digest, digest))
        return old;

    struct crontab_entry *entry = g_new(struct crontab_entry, 1);
    *entry = (struct crontab_entry){
        .path = g_strdup(file->path),
        .digest = g_steal_pointer(&digest),
        .tasks = make_tasks(context, file, old, refusal ? NULL : text, refusal),
    };
    return entry;
}
