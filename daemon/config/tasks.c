#include "base/text.h"
#include "config/bounds.h"
#include "config/loader.h"
#include "config/variables.h"

#include <limits.h>
#include <string.h>

static const struct key *task_key(unsigned index)
{
    return &section_keys[SECTION_TASK][index];
}

static const char *const *merge_env(struct loader *loader, const char *const *weak,
                                    const char *const *strong)
{
    g_auto(Variables) merged = variables_new();
    FOR_EACH_STRING (item, weak)
        variables_set(&merged, *item);
    FOR_EACH_STRING (item, strong)
        variables_set(&merged, *item);
    return loader_scratch(loader, g_array_steal(merged.list, NULL));
}

/* Reads the keys of a task or of `defaults` over the current defaults. */
static struct place read_keys(struct loader *loader, const config_setting_t *group,
                              struct task_conf *task)
{
    *task = *loader->defaults;
    struct place place = group_read(loader, SECTION_TASK, group, task);
    if (place.given & KEY_BIT(KEY_ENV)) {
        const char *const *weak = loader->defaults->env;
        if (task->env && (weak || task->env[1]))
            task->env = merge_env(loader, weak, task->env);
        else if (!task->env)
            task->env = weak;
    }

    const key_set choices[] = { ACTION_KEYS, SCHEDULE_KEYS };
    place.defaults = loader->defaults_place;
    place.inherited = place.defaults ? place.defaults->given & ~place.given : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        key_set given = place.given & choices[i], extra = given & (given - 1);
        if (given)
            place.inherited &= ~choices[i];
        if (extra) {
            key_error(loader, &place, first_key(extra), "does not go with `%s`; a task has one %s",
                      task_key(first_key(given))->name, i == 0 ? "action" : "schedule");
            place.bad |= given;
        }
    }
    if (place.defaults)
        place.bad |= place.defaults->bad & place.inherited;
    return place;
}

static void remember_default_chains(struct loader *loader, const struct task_conf *defaults)
{
    const char *const *lists[] = { defaults->on_success, defaults->on_failure };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        FOR_EACH_STRING (name, lists[i])
            g_hash_table_add(loader->default_chained[i], g_strdup(*name));
}

void defaults_read(struct loader *loader, const config_setting_t *group)
{
    struct task_conf draft = { .origin = "" };
    struct place place = { 0 };
    if (group) {
        place = read_keys(loader, group, &draft);
        if (place.given & KEY_BIT(KEY_NAME))
            key_error(loader, &place, KEY_NAME, "cannot have a default; each task has its own");
        draft.name = NULL;
        remember_default_chains(loader, &draft);
        g_ptr_array_add(loader->defaults_places, g_memdup2(&place, sizeof place));
    } else {
        section_reset(SECTION_TASK, &draft);
    }
    GPtrArray *places = loader->defaults_places;
    loader->defaults_place = group ? places->pdata[places->len - 1] : NULL;

    struct task_conf *previous = loader->defaults;
    loader->defaults = task_conf_seal(&draft, place.given, NULL, &loader->bytes_expanded);
    task_conf_unref(previous);
}

static bool choose_action(struct loader *loader, struct place *place, struct task_conf *task)
{
    key_set keys = (place->given | place->inherited) & ACTION_KEYS;
    task->action = keys ? task_key(first_key(keys))->variant : ACTION_NONE;

    /* What could not be read may have been its action. */
    place->seems_empty = !keys && !place->has_unknown_key && !loader->outline_is_lost &&
                         loader->piece->state == PIECE_SOUND;
    for (key_set others = ACTION_KEYS & ~keys; others; others &= others - 1)
        key_reset(task_key(first_key(others)), task);
    return keys ? !(place->bad & keys) : place->seems_empty;
}

/* An existing unit has its own file for these. Of the defaults, those that restrict count. */
static void refuse_process_keys(struct loader *loader, const struct place *place)
{
    key_set process = (KEY_BIT(KEY_INHERIT_ENV + 1) - KEY_BIT(KEY_USER)) | KEY_BIT(KEY_PARAMS) |
                      KEY_BIT(KEY_STDIN_FROM);
    key_set restricting =
        KEY_BIT(KEY_USER) | KEY_BIT(KEY_GROUP) | KEY_BIT(KEY_LIMITS) | KEY_BIT(KEY_SYSTEMD);
    key_set keys = (place->given & process) | (place->inherited & restricting);
    for (keys &= ~KEY_BIT(KEY_PAM_SESSION); keys; keys &= keys - 1)
        key_error(loader, place, first_key(keys),
                  "cannot apply to a task with `unit`; set it in the unit, with systemctl edit");
}

/* A default that has no meaning for a task passes it by, unless it would have restricted it. */
static void drop_meaningless_keys(struct loader *loader, struct place *place,
                                  struct task_conf *task)
{
    key_set meaningless = group_find_meaningless_keys(loader, place, task);
    if (meaningless & place->inherited & (KEY_BIT(KEY_USER) | KEY_BIT(KEY_GROUP)))
        key_error(loader, place, KEY_IN_PROCESS,
                  "would run the plugin with the daemon's rights, not those of the user or group "
                  "in `defaults`; remove it, or move the task to another file");
    if ((meaningless & place->inherited & KEY_BIT(KEY_SYSTEMD)) && task->sandbox)
        key_error(loader, place, KEY_SYSTEMD,
                  "task \"%s\" cannot have this sandbox, as it has `plugin` or `pam_session`; "
                  "move it to another file",
                  task->name ? task->name : "");
    if (task->action == ACTION_UNIT)
        refuse_process_keys(loader, place);
    place->inherited &= ~meaningless;
    for (; meaningless; meaningless &= meaningless - 1)
        key_reset(task_key(first_key(meaningless)), task);
}

static void settle_retry_delays(struct loader *loader, const struct place *place,
                                struct task_conf *task)
{
    if (task->retry_delay <= task->retry_max_delay || place->bad)
        return;
    key_set delay = KEY_BIT(KEY_RETRY_DELAY), cap = KEY_BIT(KEY_RETRY_MAX_DELAY);
    if ((place->given & (delay | cap)) == (delay | cap) ||
        (place->inherited & (delay | cap)) == (delay | cap))
        key_error(loader, place, KEY_RETRY_MAX_DELAY, "is shorter than retry_delay; raise it");
    else if ((place->given & delay) || !((place->given | place->inherited) & cap))
        task->retry_max_delay = task->retry_delay;
    else
        task->retry_delay = task->retry_max_delay;
}

static struct task_conf *seal(struct loader *loader, const struct place *place,
                              struct task_conf *draft)
{
    char origin[PATH_MAX];
    g_snprintf(origin, sizeof origin, "%s:%u", findings_file(&loader->findings, place->start),
               place->start.line);
    draft->origin = origin;

    key_set keys = place->given;
    bool has_shell =
        draft->action == ACTION_COMMAND && draft->command && draft->shell && !place->bad;
    if (has_shell) { /* the command is stored once, as the last argument */
        draft->argv = loader_scratch(loader, shell_argv(draft->shell, draft->command));
        keys = (keys | KEY_BIT(KEY_EXEC)) & ~KEY_BIT(KEY_COMMAND);
    }
    struct task_conf *task = task_conf_seal(draft, keys, loader->defaults, &loader->bytes_expanded);
    draft->origin = NULL;
    if (has_shell)
        task->command = task->argv[g_strv_length((char **)task->argv) - 1];
    return task;
}

/* Lists that are shared with defaults cost no memory, but time for each task. */
static bool is_within_limits(struct loader *loader)
{
    const struct task_conf *defaults = loader->defaults;
    const char *const *lists[] = { defaults->on_success, defaults->on_failure, defaults->env };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        loader->bytes_expanded += lists[i] ? g_strv_length((char **)lists[i]) * sizeof(char *) : 0;

    if (loader->tasks->len == TASKS_MAX)
        findings_error(&loader->findings, loader->piece->start,
                       "this task is past the limit of %d tasks", TASKS_MAX);
    else if (loader->bytes_expanded > EXPANDED_MB_MAX * MEGABYTE)
        findings_error(&loader->findings, loader->piece->start,
                       "with their defaults, the tasks pass the limit of %d MB here; "
                       "move long values from `defaults` to an env_file or a script",
                       EXPANDED_MB_MAX);
    else
        return true;
    return false;
}

void task_read(struct loader *loader, const config_setting_t *group)
{
    if (!is_within_limits(loader)) {
        loader->is_abandoned = true;
        return;
    }
    struct task_conf draft;
    struct place place = read_keys(loader, group, &draft);
    bool has_action = choose_action(loader, &place, &draft);
    task_read_schedule(loader, &place, &draft);
    if (has_action && !loader->outline_is_lost)
        drop_meaningless_keys(loader, &place, &draft);
    task_settle_delay(&draft);
    if (draft.watch && !place_sets(&place, KEY_OVERLAP))
        draft.overlap = OVERLAP_ALLOW;
    settle_retry_delays(loader, &place, &draft);

    struct task_conf *task = seal(loader, &place, &draft);
    if (has_action && !place.bad && !loader->outline_is_lost && !loader->skips_lint)
        task_lint(loader, &place, task);
    name_register(loader, loader->task_indexes, loader->task_places, &place, task->name);
    g_ptr_array_add(loader->tasks, task);
    g_array_append_val(loader->task_places, place);
}
