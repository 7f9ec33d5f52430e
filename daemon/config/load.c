#include "config/loader.h"
#include "config/paths.h"

#include <malloc.h>
#include <string.h>

#define TRIM_ABOVE_BYTES 65536

static GHashTable *new_name_table(GDestroyNotify free_value)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_value);
}

void loader_init(struct loader *loader, const struct load_options *options)
{
    static const struct load_options no_options;
    *loader = (struct loader){
        .options = options ? options : &no_options,
        .config = config_new(),
        .scratch = g_ptr_array_new_with_free_func(g_free),
        .key_lines = g_array_new(false, false, sizeof(unsigned)),
        .defaults_places = g_ptr_array_new_with_free_func(g_free),
        .default_chained = { new_name_table(NULL), new_name_table(NULL) },
        .pools = g_array_new(false, false, sizeof(struct pool_conf)),
        .pool_places = g_array_new(false, false, sizeof(struct place)),
        .tasks = g_ptr_array_new(),
        .task_places = g_array_new(false, false, sizeof(struct place)),
        .pool_indexes = g_hash_table_new(g_str_hash, g_str_equal),
        .task_indexes = g_hash_table_new(g_str_hash, g_str_equal),
        .zones = new_name_table((GDestroyNotify)zone_unref),
        .attachments = new_name_table(g_free),
        .quiets = g_ptr_array_new_with_free_func((GDestroyNotify)quiet_unref),
        .crons = new_name_table(cron_entry_free),
        .host_answers = new_name_table(NULL),
    };
    findings_init(&loader->findings);
    if (loader->options->stop_timeout)
        loader->config->stop_timeout = loader->options->stop_timeout;
}

void loader_clear(struct loader *loader)
{
    g_ptr_array_unref(loader->scratch);
    g_array_unref(loader->key_lines);
    task_conf_unref(loader->defaults);
    g_ptr_array_unref(loader->defaults_places);
    g_hash_table_unref(loader->default_chained[0]);
    g_hash_table_unref(loader->default_chained[1]);
    g_array_unref(loader->pool_places);
    g_array_unref(loader->task_places);
    g_hash_table_unref(loader->pool_indexes);
    g_hash_table_unref(loader->task_indexes);
    g_hash_table_unref(loader->zones);
    g_hash_table_unref(loader->crons);
    g_ptr_array_unref(loader->quiets);
    g_hash_table_unref(loader->attachments);
    g_hash_table_unref(loader->host_answers);
    g_clear_pointer(&loader->unit_properties, g_hash_table_unref);
    zone_unref(loader->host_zone);
}

static void read_top_keys(struct loader *loader, const config_setting_t *root)
{
    struct config *config = loader->config;
    struct place place = group_read(loader, SECTION_TOP, root, config);
    config_pack(config, SECTION_TOP, place.given, config);
    loader->is_partial |= place.has_unknown_key;

    for (unsigned key = 0; key < G_N_ELEMENTS(loader->top_keys_set); key++) {
        struct position *first = &loader->top_keys_set[key];
        if (!(place.given & KEY_BIT(key)))
            continue;
        if (first->line)
            key_error(loader, &place, key, "is already set at %s:%u; keep one",
                      findings_file(&loader->findings, *first), first->line);
        else
            *first = key_position(loader, &place, key);
    }

    key_set sound = place.given & ~place.bad;
    if ((sound & KEY_BIT(TOP_FLEET)) && (!config->fleet.name || !config->fleet.postgres) &&
        loader->piece->state == PIECE_SOUND)
        key_error(loader, &place, TOP_FLEET,
                  "needs both a name and a connection string: "
                  "{ name = \"prod\"; postgres = \"host=db dbname=tpoold\"; }");
    if (sound & KEY_BIT(TOP_CONTROL_GROUP))
        lint_group_exists(loader, &place, TOP_CONTROL_GROUP, config->control_group);
}

static bool read_piece(struct loader *loader, const struct piece *piece, const char *text)
{
    config_t tree;
    config_init(&tree);
    loader->piece = piece;
    const config_setting_t *root = piece_parse(loader, &tree, text + piece->offset);
    if (root && piece->section == SECTION_TOP)
        read_top_keys(loader, root);
    else if (root && piece->section == SECTION_POOL)
        pool_read(loader, root);
    else if (root)
        task_read(loader, root);
    loader->piece = NULL;
    g_ptr_array_set_size(loader->scratch, 0);
    config_destroy(&tree);
    return root;
}

/* Takes text, which is NULL if the file was refused. */
static void read_file_text(struct loader *loader, unsigned file, char *text)
{
    if (!text)
        return;
    struct guarded guarded;
    guard_text(&guarded, text, file, &loader->findings);
    g_free(text);

    defaults_read(loader, NULL);
    loader->outline_is_lost = !read_piece(loader, &guarded.outline, guarded.outline_text->str);
    loader->is_abandoned |= guarded.has_too_many_entries;
    for (unsigned i = 0; i < guarded.entries->len && !loader_should_stop(loader); i++)
        read_piece(loader, &g_array_index(guarded.entries, struct piece, i),
                   guarded.entries_text->str);
    guarded_clear(&guarded);
}

static void make_runs_fail(struct task_conf *task)
{
    static const char *const argv[] = {
        "/bin/sh",
        "-c",
        "echo 'tpoold: its plugin cannot be loaded; see tpoold --check' >&2; exit 1",
        NULL,
    };
    task->action = ACTION_EXEC;
    task->argv = argv;
    task->in_process = false;
}

static void complain(void *context, const struct task_conf *task, const char *key_name,
                     const char *message)
{
    struct loader *loader = context;
    size_t index;
    find_index(loader->task_indexes, task->name, &index);
    const struct place *place = place_at(loader, index);
    const struct key *key = key_name ? key_find(SECTION_TASK, key_name, strlen(key_name)) : NULL;
    if (loader->is_copy && task->action == ACTION_PLUGIN && !task->prepared)
        make_runs_fail(loader->config->tasks[index]);
    if (loader->is_copy)
        return;
    if (*task->name == '@')
        findings_error(&loader->findings, place->start, "alerts: webhook: %s", message);
    else if (key)
        key_error(loader, place, key - section_keys[SECTION_TASK], "%s", message);
    else
        findings_error(&loader->findings, place->start, "%s", message);
}

static struct config *loader_finish(struct loader *loader, GPtrArray **diagnostics)
{
    pools_add_built_in(loader);
    if (!loader_should_stop(loader))
        tasks_link(loader);
    if (!loader_should_stop(loader))
        alerts_link(loader);
    for (unsigned i = 0; !loader->findings.errors && i < loader->tasks->len; i++)
        task_spread_jitter(task_at(loader, i), loader->config->fleet.name);
    if (!loader->findings.errors)
        limits_lint(loader);

    struct config *config = loader->config;
    config->pool_count = loader->pools->len;
    config->pools = config_keep(config, g_array_free(loader->pools, false));
    config->task_count = loader->tasks->len;
    config->tasks = config_keep(config, g_ptr_array_free(loader->tasks, false));
    if (!loader->findings.errors && loader->options->prepare)
        loader->options->prepare(loader->options->context, config, complain, loader);

    bool is_valid = !loader->findings.errors;
    *diagnostics = findings_finish(&loader->findings);
    loader_clear(loader);
    if (!is_valid)
        config_unref(g_steal_pointer(&config));
    /* A daemon would otherwise keep the load's working memory for good. */
    if (loader->bytes_read > TRIM_ABOVE_BYTES)
        malloc_trim(0);
    return config;
}

/* In a copy, this stands before the name of an attachment. */
#define ATTACHMENT_MARK '\n'

static void add_to_copy(struct loader *loader, const char *name, const char *text, bool is_attached)
{
    GString *copy = loader->options->copy;
    if (!copy || !text)
        return;
    if (is_attached)
        g_string_append_c(copy, ATTACHMENT_MARK);
    g_string_append_len(copy, name, (gssize)strlen(name) + 1);
    g_string_append_len(copy, text, (gssize)strlen(text) + 1);
}

char *loader_attachment(struct loader *loader, unsigned file, const char *path)
{
    char *text = g_hash_table_lookup(loader->attachments, path);
    if (text)
        return source_copy(loader, file, text, strlen(text));
    text = source_read(loader, file, path, !loader->options->runs_nothing);
    add_to_copy(loader, path, text, true);
    g_hash_table_insert(loader->attachments, g_strdup(path), g_strdup(text));
    return text;
}

struct config *config_load_candidate(const char *path, const char *replaced, const char *candidate,
                                     const struct load_options *options, GPtrArray **diagnostics)
{
    struct loader loader;
    loader_init(&loader, options);
    if (replaced && !is_config_file(path, replaced))
        findings_error(&loader.findings,
                       (struct position){ findings_add_file(&loader.findings, replaced), 0 },
                       "would not be read: it is neither the config nor a drop-in; "
                       "give its name as installed, with --as NAME.conf");
    g_autoptr(GPtrArray) paths = source_list_drop_ins(&loader, path, replaced);
    g_ptr_array_insert(paths, 0, g_strdup(path));

    for (unsigned i = 0; i < paths->len && !loader_should_stop(&loader); i++) {
        const char *next = paths->pdata[i];
        unsigned file = findings_add_file(&loader.findings, next);
        char *text = replaced && is_same_file(next, replaced)
                         ? source_read(&loader, file, candidate, false)
                         : source_read(&loader, file, next, !loader.options->runs_nothing);
        add_to_copy(&loader, next, text, false);
        read_file_text(&loader, file, text);
    }
    return loader_finish(&loader, diagnostics);
}

struct config *config_load_copy(const char *path, GBytes *copy, const struct load_options *options,
                                GPtrArray **diagnostics)
{
    size_t size;
    const char *next = g_bytes_get_data(copy, &size);
    if (!size || next[size - 1] != '\0' || !is_same_file(next, path))
        return NULL;

    struct loader loader;
    loader_init(&loader, options);
    loader.is_copy = true;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const char *end = next + size, *text; next < end && (text = next + strlen(next) + 1) < end;
         next = text + strlen(text) + 1) {
        if (*next == ATTACHMENT_MARK)
            g_hash_table_insert(loader.attachments, g_strdup(next + 1), g_strdup(text));
        else
            g_ptr_array_add(names, (char *)next);
    }
    for (unsigned i = 0; i < names->len; i++) {
        const char *name = names->pdata[i], *text = name + strlen(name) + 1;
        unsigned file = findings_add_file(&loader.findings, name);
        read_file_text(&loader, file, source_copy(&loader, file, text, strlen(text)));
    }
    return loader_finish(&loader, diagnostics);
}

struct config *config_load(const char *path, const struct load_options *options,
                           GPtrArray **diagnostics)
{
    return config_load_candidate(path, NULL, NULL, options, diagnostics);
}

struct config *config_load_text(const char *name, const char *text, size_t length,
                                const struct load_options *options, GPtrArray **diagnostics)
{
    struct loader loader;
    loader_init(&loader, options);
    unsigned file = findings_add_file(&loader.findings, name);
    read_file_text(&loader, file, source_copy(&loader, file, text, length));
    return loader_finish(&loader, diagnostics);
}
