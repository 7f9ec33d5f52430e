/* One row for each key. The rows drive parsing, defaults, copying, comparing and display. */
#pragma once

#include "config/model.h"

#include <libconfig.h>

enum config_section {
    SECTION_TOP,
    SECTION_POOL,
    SECTION_TASK,
    SECTION_BUDGET,
    SECTION_LIMITS,
    SECTION_FLEET,
    SECTION_ALERTS,
    SECTION_COUNT,
};

struct key;
struct loader;

enum value_storage { STORED_INLINE, STORED_STRING, STORED_STRINGS, STORED_CPUS, STORED_MEMBERS };

/* conf is the struct that the key's section fills. */
struct value_type {
    enum value_storage storage;
    /* Returns NULL, or a new message that says what to write instead. What it stores need only
     * last as long as the setting and the loader's scratch memory. */
    char *(*parse)(struct loader *loader, const struct key *key, const config_setting_t *setting,
                   void *conf);
    json_t *(*describe)(const struct key *key, const void *conf); /* NULL: it has no value */
    bool (*equal)(const void *a, const void *b); /* of two confs; NULL: by storage */
};

/* When a key has a meaning. */
struct condition {
    bool (*holds)(const struct key *key, const void *conf);
    const char *otherwise; /* NULL: another check tells of it */
    bool is_harmless;      /* worth a warning only */
};

struct key {
    const char *name;
    const struct value_type *type;
    size_t offset, size;
    size_t flag_offset;               /* of a bool that is part of the value; 0: none */
    int64_t fallback;                 /* the default of a number, keyword or bool */
    const void *fallback_text;        /* the default of a string or strings */
    int64_t min, max;                 /* of a number; for strings, max is the longest */
    const char *const *keywords;      /* indexed by value */
    char *(*check)(const char *text); /* for a string, or each of several: NULL, or the fault */
    enum config_section members;      /* of a group, or of a list's groups */
    int variant;                      /* the action or kind of schedule that the key selects */
    const struct condition *needs;
};

enum top_key {
    TOP_STOP_TIMEOUT,
    TOP_HISTORY,
    TOP_HISTORY_SIZE,
    TOP_CONTROL_GROUP,
    TOP_CRONTABS,
    TOP_METRICS_FILE,
    TOP_ALERTS,
    TOP_FLEET,
    TOP_DEFAULTS,
    TOP_POOLS,
    TOP_TASKS,
};

enum pool_key {
    POOL_KEY_NAME,
    POOL_KEY_TYPE,
    POOL_KEY_THREADS,
    POOL_KEY_CORE,
    POOL_KEY_MAX,
    POOL_KEY_KEEP_ALIVE,
    POOL_KEY_CORE_TIMEOUT,
    POOL_KEY_PRESTART,
    POOL_KEY_QUEUE,
    POOL_KEY_QUEUE_SIZE,
    POOL_KEY_GROW_FIRST,
    POOL_KEY_ON_REJECT,
    POOL_KEY_GROW_LIMIT,
    POOL_KEY_THREAD_NAME,
    POOL_KEY_STACK_SIZE,
    POOL_KEY_CPUS,
    POOL_KEY_NICE,
    POOL_KEY_LIMITS,
    POOL_KEY_SCOPE,
    POOL_KEY_FLEET_MAX,
    POOL_KEY_USER,
    POOL_KEY_COUNT,
};

enum task_key {
    KEY_NAME,
    KEY_DESCRIPTION,
    KEY_POOL,
    KEY_PRIORITY,
    KEY_ENABLED,
    KEY_OPERATORS,
    KEY_REPLACES,
    KEY_COMMAND,
    KEY_EXEC,
    KEY_PLUGIN,
    KEY_UNIT,
    KEY_SHELL,
    KEY_ARGS,
    KEY_IN_PROCESS,
    KEY_DELAY,
    KEY_AT,
    KEY_FIXED_RATE,
    KEY_FIXED_DELAY,
    KEY_CRON,
    KEY_INITIAL_DELAY,
    KEY_TIMEZONE,
    KEY_JITTER,
    KEY_OVERLAP,
    KEY_MISSED,
    KEY_NOT_DURING,
    KEY_WHEN_QUIET,
    KEY_SCOPE,
    KEY_WATCH,
    KEY_AFTER,
    KEY_PARAMS,
    KEY_STDIN_FROM,
    KEY_LOCKS,
    KEY_SHARED_LOCKS,
    KEY_ONLY_IF,
    KEY_SUCCESS_STATUS,
    KEY_TIMEOUT,
    KEY_KILL_AFTER,
    KEY_KILL_SIGNAL,
    KEY_RETRIES,
    KEY_RETRY_DELAY,
    KEY_RETRY_MAX_DELAY,
    KEY_STOP_AFTER_FAILURES,
    KEY_ON_SUCCESS,
    KEY_ON_FAILURE,
    KEY_EXPECT_SUCCESS,
    KEY_MAIL_TO,
    KEY_MAIL_ON,
    KEY_ALERTS,
    KEY_USER,
    KEY_GROUP,
    KEY_PAM_SESSION,
    KEY_DIRECTORY,
    KEY_UMASK,
    KEY_NICE,
    KEY_IO_CLASS,
    KEY_LIMITS,
    KEY_SYSTEMD,
    KEY_STDIN,
    KEY_ENV,
    KEY_ENV_FILE,
    KEY_INHERIT_ENV,
    KEY_OUTPUT_LIMIT,
    KEY_KEEP_OUTPUT,
    KEY_MERGE_STDERR,
};

/* Keys of one section, by their index. */
typedef uint64_t key_set;
#define KEY_BIT(index) ((key_set)1 << (index))
#define KEYS_MAX 64
#define ACTION_KEYS (KEY_BIT(KEY_UNIT + 1) - KEY_BIT(KEY_COMMAND))
#define SCHEDULE_KEYS (KEY_BIT(KEY_CRON + 1) - KEY_BIT(KEY_DELAY))

/* The lowest key of a set that is not empty. */
static inline unsigned first_key(key_set keys)
{
    return __builtin_ctzll(keys);
}

/* Each section's rows end with one that has no name. */
extern const struct key *const section_keys[SECTION_COUNT];

extern const struct value_type bool_value, integer_value, keyword_value, duration_value, size_value,
    umask_value, text_value, list_value, arguments_value, shell_value, env_value, inherit_value,
    cpus_value, zone_value, jitter_value, interval_value, args_value, group_value, defaults_value,
    entries_value, secret_value, alerts_value;

extern const struct value_type params_value, statuses_value, cron_value, quiet_value;
extern const struct value_type percent_value, signal_value, sandbox_value;

/* What the types of value share. */

#define HIDDEN "(hidden)" /* shown in place of a secret */

bool setting_is_integer(const config_setting_t *setting);

/* Sets *text to a string that key accepts and returns NULL, or returns a new message. */
char *read_text(const struct key *key, const config_setting_t *setting, const char **text);
json_t *describe_text(const struct key *key, const void *conf);
json_t *describe_list(const struct key *key, const void *conf);

/* Reading and writing a conf by its rows: in fields.c. */

const struct key *key_find(enum config_section section, const char *name, size_t length);
bool key_applies(const struct key *key, const void *conf);

int64_t key_number(const struct key *key, const void *conf);
void key_set_number(const struct key *key, void *conf, int64_t number);
const void *key_pointer(const struct key *key, const void *conf);
void key_set_pointer(const struct key *key, void *conf, const void *pointer);

void key_reset(const struct key *key, void *conf);
void section_reset(enum config_section section, void *conf);

/* Moves what the chosen keys point to into memory, and returns how much of it they take.
 * With NULL for memory it only measures. */
size_t section_pack(enum config_section section, key_set keys, void *conf, char *memory);

json_t *section_describe(enum config_section section, const void *conf);
