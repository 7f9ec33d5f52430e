/* The state of one load, which the files of this folder share. */
#pragma once

#include "config/derive.h"
#include "config/findings.h"
#include "config/guard.h"
#include "config/keys.h"

/* Where a group and its keys were written. */
struct place {
    enum config_section section;
    struct position start;
    bool has_unknown_key;
    bool seems_empty; /* a task that surely has no action */
    key_set given;
    key_set bad;                  /* given, and already reported */
    key_set inherited;            /* not given, and taken from defaults */
    unsigned lines;               /* an index into key_lines: a line for each given key, in order */
    const struct place *defaults; /* may be NULL */
};

/* Whether the key is given, or comes from defaults. */
static inline bool place_sets(const struct place *place, unsigned key)
{
    return (place->given | place->inherited) & KEY_BIT(key);
}

struct loader {
    const struct load_options *options;
    struct findings findings;
    struct config *config;
    size_t bytes_read, bytes_expanded;
    bool is_partial;      /* something could not be read, so an unknown name may be no fault */
    bool is_abandoned;    /* a limit was passed */
    bool is_copy;         /* of a config that was once accepted */
    bool outline_is_lost; /* of the current file, and with it any `defaults` */
    bool skips_lint;

    const struct piece *piece; /* being read */
    GPtrArray *scratch;        /* freed after each piece */
    GArray *key_lines;
    struct position top_keys_set[TOP_DEFAULTS];

    /* The current file's `defaults`, or those that are built in. */
    struct task_conf *defaults;
    const struct place *defaults_place; /* NULL for those built in */
    GPtrArray *defaults_places;
    GHashTable *default_chained[2]; /* the names in any defaults' on_success and on_failure */

    GArray *pools, *pool_places;
    GPtrArray *tasks;
    GArray *task_places;
    GHashTable *pool_indexes, *task_indexes; /* by name, plus one */

    /* Each look-up is made once in a load. */
    GHashTable *zones, *crons, *host_answers;
    GHashTable *unit_properties; /* NULL until it is needed */
    struct zone *host_zone;
    GHashTable *attachments; /* by path: the text of each file that a key names */
    GPtrArray *quiets;       /* a reference to each struct quiet */
    size_t due_times_sampled;
};

static inline struct task_conf *task_at(const struct loader *loader, size_t index)
{
    return loader->tasks->pdata[index];
}

static inline struct place *place_at(const struct loader *loader, size_t index)
{
    return &g_array_index(loader->task_places, struct place, index);
}

static inline bool find_index(GHashTable *indexes, const char *name, size_t *index)
{
    *index = GPOINTER_TO_SIZE(g_hash_table_lookup(indexes, name));
    return (*index)-- > 0;
}

/* load.c. The config, and the arrays of pools and tasks, outlast the loader. */
void loader_init(struct loader *loader, const struct load_options *options);
void loader_clear(struct loader *loader);

/* A new copy of the text of a file that is part of the config because a key names it; or NULL. */
char *loader_attachment(struct loader *loader, unsigned file, const char *path);

/* source.c: from paths to clean text. Faults are reported. */

/* The drop-ins of a config, in name order. `also` is listed even if it does not exist yet. */
GPtrArray *source_list_drop_ins(struct loader *loader, const char *config_path, const char *also);

/* Each returns text that has no BOM, ends its lines with LF and holds no NUL; or NULL. */
char *source_read(struct loader *loader, unsigned file, const char *path, bool needs_trust);
char *source_copy(struct loader *loader, unsigned file, const char *bytes, size_t length);

/* group.c */

/* Parses the current piece's text. Returns its root, or NULL with the fault reported. */
const config_setting_t *piece_parse(struct loader *loader, config_t *tree, const char *text);

/* Stores each setting of group in conf. */
struct place group_read(struct loader *loader, enum config_section section,
                        const config_setting_t *group, void *conf);

/* Reports the given keys that have no meaning in conf. Returns those, and such inherited ones. */
key_set group_find_meaningless_keys(struct loader *loader, const struct place *place,
                                    const void *conf);

/* A key's own line, else its line in defaults, else the group's. */
struct position key_position(const struct loader *loader, const struct place *place, unsigned key);
G_GNUC_PRINTF(5, 6)
void key_report(bool is_error, struct loader *loader, const struct place *place, unsigned key,
                const char *format, ...);
#define key_error(...) key_report(true, __VA_ARGS__)
#define key_warning(...) key_report(false, __VA_ARGS__)

/* Enters the name of the next of places, which must then be appended. Returns false if the name is
 * missing or taken. */
bool name_register(struct loader *loader, GHashTable *indexes, const GArray *places,
                   const struct place *place, const char *name);

/* Frees memory with g_free() once the current piece has been read, or else when the load ends. */
void *loader_scratch(struct loader *loader, void *memory);
bool loader_should_stop(const struct loader *loader);

/* pools.c */
void pool_read(struct loader *loader, const config_setting_t *group);
void pools_add_built_in(struct loader *loader);

/* tasks.c */
void defaults_read(struct loader *loader, const config_setting_t *group); /* NULL: built in */
void task_read(struct loader *loader, const config_setting_t *group);

/* task_schedule.c */
void task_read_schedule(struct loader *loader, struct place *place, struct task_conf *task);
void task_settle_delay(struct task_conf *task);
void cron_entry_free(void *item);
void task_spread_jitter(struct task_conf *task, const char *fleet);

/* links.c: what tasks say of pools, the fleet and each other, once all files are read. */
void tasks_link(struct loader *loader);

/* A new message for a name that no "task" or "pool" has; NULL if the name may be in a file that
 * could not be read. */
char *unknown_name(struct loader *loader, const char *noun, const char *name);

/* For a task that others name to tell of their failures, unless it has a timeout. */
void give_alert_timeout(struct loader *loader, size_t index);

/* alerts.c: after tasks_link(). It adds a task for each webhook. */
void alerts_link(struct loader *loader);

/* flows.c: the part of that which is about flows. */
void flows_find_followers(struct loader *loader);
/* order has each task's index after those of all that follow it. */
void flows_check(struct loader *loader, const unsigned *order);

/* lint.c: warnings of what is valid, but will not do what it seems to. */
void task_lint(struct loader *loader, const struct place *place, const struct task_conf *task);
void lint_user_exists(struct loader *loader, const struct place *place, unsigned key,
                      const char *user);
void lint_group_exists(struct loader *loader, const struct place *place, unsigned key,
                       const char *group);
bool lint_lacks_sendmail(struct loader *loader);
#define NO_SENDMAIL "this host has no sendmail; install a mail transport such as msmtp-mta"

/* Once all files are read: of limits and sandboxes that will not hold as they are written. */
void limits_lint(struct loader *loader);

/* model.c */
struct config *config_new(void);
const char **shell_argv(const char *const *shell, const char *command); /* a new array */
void *config_keep(struct config *config, void *memory); /* frees it with the config */
void config_pack(struct config *config, enum config_section section, key_set keys, void *conf);

/* A task in one allocation, with what the chosen keys point to. The others must point to
 * constants or into defaults, which it keeps alive. Adds its size to *bytes. */
struct task_conf *task_conf_seal(const struct task_conf *draft, key_set keys,
                                 struct task_conf *defaults, size_t *bytes);
