#include "crontab/set.h"

#include "config/derive.h"
#include "crontab/changes.h"
#include "crontab/entry.h"
#include "crontab/imported.h"
#include "crontab/other_cron.h"
#include "supervise/account.h"

#include <pwd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* The kernel tells that a file was closed just before it drops the file's lock. */
#define LOCK_RETRY (200 * USEC_MS)

/* Nothing tells when a directory service gains a user, or comes back. */
#define ORPHAN_RETRY USEC_MIN

struct crontab_set {
    struct crontab_set_options options;
    struct config *base, *settled_base;
    struct entry_context context;
    char *folders[FOLDER_COUNT], *system_file;

    GTree *entries;      /* struct crontab_entry, by path */
    GHashTable *links;   /* the paths in the system's folder that are symbolic links */
    GHashTable *orphans; /* the names in the spool that are no user's */
    GHashTable *clashes; /* why jobs are left out, as has been reported */
    struct imported imported;
    bool has_changed;

    /* The C library reads /etc/passwd for each look-up, which for a large spool takes quadratic
     * time. So it is asked only about the names that are not in this copy. */
    GHashTable *uids;
    struct stat passwd_file;

    struct crontab_changes changes;
    struct cron_lock lock;
    bool retries_lock;
    atomic_bool is_cron;
};

static GHashTable *name_set_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static int compare_paths(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    return strcmp(a, b);
}

static GTree *entries_new(void)
{
    return g_tree_new_full(compare_paths, NULL, NULL, crontab_entry_free);
}

struct crontab_set *crontab_set_new(const struct crontab_set_options *options)
{
    struct crontab_set *set = g_new(struct crontab_set, 1);
    *set = (struct crontab_set){
        .options = *options,
        .folders = { cron_path(CRON_SYSTEM_FOLDER), cron_path(CRON_SPOOL) },
        .system_file = cron_path(CRON_SYSTEM_FILE),
        .entries = entries_new(),
        .links = name_set_new(),
        .orphans = name_set_new(),
        .clashes = name_set_new(),
        .uids = name_set_new(),
        .lock.fd = -1,
    };
    entry_context_init(&set->context, options->state_dir);
    changes_open(&set->changes, false);
    return set;
}

void crontab_set_free(struct crontab_set *set)
{
    if (!set)
        return;
    g_tree_unref(set->entries);
    g_hash_table_unref(set->links);
    g_hash_table_unref(set->orphans);
    g_hash_table_unref(set->clashes);
    imported_clear(&set->imported);
    g_hash_table_unref(set->uids);
    changes_close(&set->changes);
    cron_lock_release(&set->lock);
    entry_context_clear(&set->context);
    config_unref(set->base);
    config_unref(set->settled_base);
    g_free(set->folders[FOLDER_SYSTEM]);
    g_free(set->folders[FOLDER_SPOOL]);
    g_free(set->system_file);
    g_free(set);
}

static void read_file(struct crontab_set *set, const struct crontab_file *file)
{
    struct crontab_entry *old = g_tree_lookup(set->entries, file->path);
    struct crontab_entry *entry = crontab_entry_read(&set->context, file, old);
    if (entry == old)
        return;
    set->has_changed = true;
    if (entry)
        g_tree_replace(set->entries, entry->path, entry);
    else
        g_tree_remove(set->entries, file->path);
}

static void set_member(GHashTable *members, const char *name, bool is_member)
{
    if (is_member)
        g_hash_table_add(members, g_strdup(name));
    else
        g_hash_table_remove(members, name);
}

static void read_system_file(struct crontab_set *set, const char *name, const char *path)
{
    if (!cron_reads_name(name))
        return;
    bool is_link = g_file_test(path, G_FILE_TEST_IS_SYMLINK);
    set_member(set->links, name, is_link);
    if (is_link)
        changes_watch_path(&set->changes, path);
    g_autofree char *prefix = g_strconcat(SYSTEM_FOLDER_PREFIX, name, "/", NULL);
    read_file(set, &(struct crontab_file){ path, prefix, TRUST_SYSTEM, .user = NULL });
}

/* Returns whether the file has changed since the last call. */
static bool read_passwd(struct crontab_set *set)
{
    g_autofree char *path = cron_path("/etc/passwd");
    struct stat before = set->passwd_file, now = { 0 };
    stat(path, &now);
    if (now.st_ino == before.st_ino && now.st_size == before.st_size &&
        now.st_mtim.tv_sec == before.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == before.st_mtim.tv_nsec)
        return false;

    set->passwd_file = now;
    g_hash_table_remove_all(set->uids);
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    char buffer[16 * 1024];
    for (struct passwd user, *found; fgetpwent_r(file, &user, buffer, sizeof buffer, &found) == 0;)
        if (!g_hash_table_contains(set->uids, user.pw_name))
            g_hash_table_insert(set->uids, g_strdup(user.pw_name), GUINT_TO_POINTER(user.pw_uid));
    fclose(file);
    return true;
}

static void read_spool_file(struct crontab_set *set, const char *name, const char *path)
{
    if (!crontab_is_user_name(name))
        return;
    g_autofree char *prefix = g_strconcat(name, "/", NULL);
    uid_t uid = GPOINTER_TO_UINT(g_hash_table_lookup(set->uids, name));
    struct crontab_file file = { path, prefix, TRUST_SPOOL, name, .owner = uid };
    file.is_orphan =
        !g_hash_table_contains(set->uids, name) && !account_find_uid(name, &file.owner);
    /* So cron's own `crontab` names a file that it is still writing. */
    if (file.is_orphan && g_str_has_prefix(name, "tmp."))
        return;
    read_file(set, &file);
    set_member(set->orphans, name, file.is_orphan && g_tree_lookup(set->entries, path));
}

static void add_names(GHashTable *to, GHashTable *from)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, from);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);)
        g_hash_table_add(to, g_strdup(name));
}

/* Those that are there, and those that were. */
static void list_folder(struct crontab_set *set, const char *folder, GHashTable *names)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) listing = g_dir_open(folder, 0, &error);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        g_hash_table_add(names, g_strdup(name));
    if (error && !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        diagnostics_add(set->context.diagnostics, true, "%s", error->message);

    g_autofree char *start = g_strconcat(folder, "/", NULL);
    for (GTreeNode *node = g_tree_lower_bound(set->entries, start);
         node && g_str_has_prefix(g_tree_node_key(node), start); node = g_tree_node_next(node))
        g_hash_table_add(names, g_strdup((char *)g_tree_node_key(node) + strlen(start)));
}

static void read_folder(struct crontab_set *set, enum crontab_folder folder)
{
    GHashTable *names = set->changes.names[folder];
    if (set->changes.is_folder_stale[folder])
        list_folder(set, set->folders[folder], names);
    set->changes.is_folder_stale[folder] = false;

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, names);
    for (void *name; g_hash_table_iter_next(&iterator, &name, NULL);) {
        g_autofree char *path = g_strconcat(set->folders[folder], "/", name, NULL);
        (folder == FOLDER_SPOOL ? read_spool_file : read_system_file)(set, name, path);
    }
    g_hash_table_remove_all(names);
}

static void read_host(struct crontab_set *set)
{
    struct crontab_changes *changes = &set->changes;
    if (changes->has_other) {
        for (int folder = 0; folder < FOLDER_COUNT; folder++)
            changes_watch_folder(changes, folder, set->folders[folder]);
        changes_watch_path(changes, set->system_file);
        read_file(set, &(struct crontab_file){ set->system_file, SYSTEM_FILE_PREFIX, TRUST_SYSTEM,
                                               .user = NULL });
        add_names(changes->names[FOLDER_SYSTEM], set->links);
    }
    changes->is_folder_stale[FOLDER_SPOOL] |= read_passwd(set);
    add_names(changes->names[FOLDER_SPOOL], set->orphans);
    for (int folder = 0; folder < FOLDER_COUNT; folder++)
        read_folder(set, folder);
}

/* Returns whether the crontabs are this daemon's to run. */
static bool take_over(struct crontab_set *set, bool says_why)
{
    if (!set->options.is_live || set->lock.is_held)
        return true;
    g_autofree char *why_not = cron_lock_take(&set->lock);
    if (why_not) {
        g_autofree char *path = cron_path(CRON_LOCK_FILE);
        changes_watch(&set->changes, path);
        set->retries_lock = set->changes.has_other;
        if (says_why)
            diagnostics_add(set->context.diagnostics, false, "no crontab is run while %s", why_not);
        return false;
    }
    set->retries_lock = false;
    set->context.plan.other_cron_ended = set->lock.other_ended;
    set->context.plan.has_booted = cron_has_booted();
    set->changes.has_other = true;
    return true;
}

static void read_changes(struct crontab_set *set, bool is_first, GPtrArray *diagnostics)
{
    set->context.diagnostics = diagnostics;
    const char *lone_file = set->options.lone_file;
    if (lone_file) {
        changes_watch_path(&set->changes, lone_file);
        read_file(set, &(struct crontab_file){ lone_file, "", TRUST_ANY, .user = NULL });
    } else if (set->base->crontabs && take_over(set, is_first)) {
        read_host(set);
    }
    set->changes.has_other = false;
    if (set->changes.failure)
        diagnostics_add(diagnostics, true,
                        "changed crontabs may need a reload, since inotify fails: %s",
                        g_strerror(set->changes.failure));
    set->changes.failure = 0;
}

/* Consumes the text. */
static void report_clash(struct crontab_set *set, GHashTable *clashes, bool is_error, char *text)
{
    if (!g_hash_table_contains(set->clashes, text))
        diagnostics_add(set->context.diagnostics, is_error, "%s", text);
    g_hash_table_add(clashes, text);
}

static bool was_imported(struct crontab_set *set, const struct task_conf *job, GHashTable *clashes)
{
    const struct task_conf *task = imported_find(&set->imported, job);
    if (task)
        report_clash(set, clashes, false,
                     g_strdup_printf("%s: this job is left out, since the task \"%s\" (%s) %s",
                                     job->origin, task->name, task->origin,
                                     task->replaces ? "replaces it"
                                                    : "runs the same command at the same times"));
    return task;
}

/* A job whose comment gives it a name that is taken goes without that comment. */
static struct task_conf *claim_name(struct crontab_set *set, GHashTable *names,
                                    struct task_conf *task, GHashTable *clashes)
{
    for (; task; task = task_conf_defaults(task)) {
        if (g_hash_table_add(names, (char *)task->name))
            return task;
        char *text = g_strdup_printf(
            "%s: another task is named \"%s\", so this job %s", task->origin, task->name,
            task_conf_defaults(task) ? "goes without its `# tpoold:` line" : "is left out");
        report_clash(set, clashes, true, text);
    }
    return NULL;
}

static struct config *compose(struct crontab_set *set)
{
    set->has_changed = false;
    if (g_tree_nnodes(set->entries) == 0)
        return config_ref(set->base);

    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < set->base->task_count; i++)
        g_hash_table_add(names, (char *)set->base->tasks[i]->name);
    GHashTable *clashes = name_set_new();
    g_autoptr(GPtrArray) tasks = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(set->entries); node; node = g_tree_node_next(node)) {
        const struct crontab_entry *entry = g_tree_node_value(node);
        for (unsigned i = 0; i < entry->tasks->len; i++) {
            struct task_conf *task = entry->tasks->pdata[i];
            if (!was_imported(set, task, clashes) && (task = claim_name(set, names, task, clashes)))
                g_ptr_array_add(tasks, task);
        }
    }
    g_hash_table_unref(set->clashes);
    set->clashes = clashes;
    return config_extend(set->base, tasks);
}

struct config *crontab_set_load(struct crontab_set *set, struct config *base,
                                GPtrArray *diagnostics)
{
    if (!set->base && set->options.is_live)
        imported_note_boot(base);
    config_ref(base);
    config_unref(set->base);
    set->base = base;
    g_tree_unref(set->entries);
    set->entries = entries_new();
    g_hash_table_remove_all(set->orphans);
    g_hash_table_remove_all(set->clashes);
    imported_clear(&set->imported);
    set->retries_lock = false;
    if (!base->crontabs)
        cron_lock_release(&set->lock);
    if (!base->crontabs && !set->options.lone_file)
        return config_ref(base);

    if (set->options.is_live && set->changes.fd < 0) {
        changes_close(&set->changes);
        changes_open(&set->changes, true);
    }
    set->changes.has_other = true;
    for (int folder = 0; folder < FOLDER_COUNT; folder++)
        set->changes.is_folder_stale[folder] = true;
    imported_index(&set->imported, base);
    entry_context_prepare(&set->context, base);
    read_changes(set, true, diagnostics);
    return compose(set);
}

void crontab_set_revert(struct crontab_set *set)
{
    g_autoptr(GPtrArray) known = diagnostics_new();
    config_unref(crontab_set_load(set, set->settled_base, known));
    set->has_changed = true; /* the engine has yet to hear of any edit that this took in */
}

struct config *crontab_set_refresh(struct crontab_set *set, GPtrArray *diagnostics)
{
    changes_gather(&set->changes);
    read_changes(set, false, diagnostics);
    return set->has_changed ? compose(set) : NULL;
}

int crontab_set_fd(const struct crontab_set *set)
{
    return set->changes.fd;
}

usec_t crontab_set_patience(const struct crontab_set *set)
{
    if (set->retries_lock)
        return LOCK_RETRY;
    return g_hash_table_size(set->orphans) ? ORPHAN_RETRY : USEC_NEVER;
}

void crontab_set_settle(struct crontab_set *set, crontab_teller *tell, void *context)
{
    config_unref(set->settled_base);
    set->settled_base = config_ref(set->base);
    if (set->lock.is_held && !set->is_cron)
        cron_mark_booted();
    set->is_cron = set->lock.is_held;
    set->context.plan.other_cron_ended = 0;

    GPtrArray *news = set->context.news;
    for (unsigned i = 0; i < news->len; i++) {
        char **item = news->pdata[i];
        tell(context, item[NEWS_OWNER], item[NEWS_PATH], item[NEWS_ERRORS]);
    }
    g_ptr_array_set_size(news, 0);
    entry_context_save(&set->context);
}

bool crontab_set_is_cron(const struct crontab_set *set)
{
    return set->is_cron;
}

struct config *crontabs_add_once(struct config *base, const char *lone_file, const char *state_dir,
                                 GPtrArray *diagnostics)
{
    if (!base)
        return NULL;
    struct crontab_set *set = crontab_set_new(
        &(struct crontab_set_options){ .lone_file = lone_file, .state_dir = state_dir });
    struct config *config = crontab_set_load(set, base, diagnostics);
    crontab_set_free(set);
    config_unref(base);
    return config;
}
