#include "config/keys.h"

#include "config/bounds.h"
#include "config/checks.h"

#include <limits.h>
#include <signal.h>

const char *const queue_kind_names[] = { "bounded", "unbounded", "direct", "priority", NULL };
const char *const reject_policy_names[] = {
    "abort", "discard", "discard_oldest", "caller_runs", "block", "grow", NULL,
};
const char *const overlap_policy_names[] = { "wait", "skip", "allow", "replace", NULL };
static const char *const missed_policy_names[] = { "skip", "run_once", "run_all", NULL };
static const char *const quiet_policy_names[] = { "skip", "postpone", NULL };
static const char *const mail_trigger_names[] = { "failure", "output", "always", NULL };
static const char *const scope_names[] = { "host", "fleet", NULL };
static const char *const pool_type_names[] = {
    "", "fixed", "single", "cached", "work_stealing", NULL,
};
static const char *const io_class_names[] = { "", "realtime", "best_effort", "idle", NULL };
static const char *const default_shell[] = { "/bin/sh", NULL };

/* Defines a condition on `it`, which is a pool or a task. */
#define CONDITION(name, type, expression, ...)                        \
    static bool name##_holds(const struct key *key, const void *conf) \
    {                                                                 \
        const struct type *it = conf;                                 \
        (void)key;                                                    \
        return expression;                                            \
    }                                                                 \
    static const struct condition name = { .holds = name##_holds, .otherwise = __VA_ARGS__ }

CONDITION(sized, pool_conf, it->type != POOL_SINGLE && it->type != POOL_CACHED,
          "does not go with this type of pool; set core and max instead");
CONDITION(bounded, pool_conf,
          it->queue == QUEUE_BOUNDED || it->queue == QUEUE_PRIORITY ||
              (it->queue == QUEUE_DIRECT && it->queue_size == 0),
          "has no meaning for a direct or unbounded queue; set queue = \"bounded\"");
CONDITION(fleet_pool, pool_conf, it->scope == SCOPE_FLEET, "goes with scope = \"fleet\" only");
CONDITION(growing, pool_conf, it->on_reject == REJECT_GROW,
          "does nothing without on_reject = \"grow\"", .is_harmless = true);

CONDITION(its_action, task_conf, (int)it->action == key->variant, NULL);
CONDITION(its_schedule, task_conf,
          (int)it->schedule.kind == key->variant ||
              (it->schedule.kind == SCHEDULE_REBOOT && key->variant == SCHEDULE_CRON) ||
              (it->schedule.kind == SCHEDULE_EPOCH_RATE && key->variant == SCHEDULE_FIXED_RATE),
          NULL);
CONDITION(shell_command, task_conf, it->action == ACTION_COMMAND || it->only_if,
          "goes with `command` only");
CONDITION(acting, task_conf, it->action != ACTION_NONE,
          "would be let go at once, as this task has nothing to run; give it to the steps");
CONDITION(program, task_conf, it->action == ACTION_COMMAND || it->action == ACTION_EXEC,
          "goes with `command` or `exec` only");
CONDITION(plugin, task_conf, it->action == ACTION_PLUGIN, "goes with `plugin` only");
CONDITION(own_process, task_conf, it->action != ACTION_PLUGIN || !it->in_process,
          "cannot apply to a plugin inside the daemon; remove it, or set in_process = false");
CONDITION(sandboxable, task_conf, it->action != ACTION_PLUGIN && !it->pam_session,
          "does not go with `plugin` or `pam_session`");
CONDITION(host_interval, task_conf,
          it->schedule.kind == SCHEDULE_FIXED_RATE || it->schedule.kind == SCHEDULE_FIXED_DELAY,
          "goes with fixed_rate or fixed_delay only, and not with scope = \"fleet\"");
CONDITION(scheduled, task_conf, it->schedule.kind != SCHEDULE_NONE,
          "does nothing, as the task has no schedule", .is_harmless = true);
CONDITION(self_starting, task_conf, it->schedule.kind != SCHEDULE_NONE || it->watch,
          "does nothing, as the task has no schedule or `watch`", .is_harmless = true);
CONDITION(watchable, task_conf,
          it->schedule.kind == SCHEDULE_NONE && (it->action != ACTION_PLUGIN || !it->in_process),
          "does not go with a schedule or with in_process; give it a task of its own");
CONDITION(quietened, task_conf, it->not_during != NULL, "does nothing without not_during",
          .is_harmless = true);
CONDITION(mailing, task_conf, it->mail_to != NULL, "does nothing without mail_to",
          .is_harmless = true);

#define ROW(key, kind) .name = (key), .type = &kind##_value
#define FIELD(type, field) \
    .offset = offsetof(struct type, field), .size = sizeof((struct type *)NULL)->field
#define TOP(field) FIELD(config, field)
#define POOL(field) FIELD(pool_conf, field)
#define TASK(field) FIELD(task_conf, field)
#define NICE(type) \
    FIELD(type, nice), .flag_offset = offsetof(struct type, has_nice), .min = -20, .max = 19
#define ALERT(field) FIELD(alerts_conf, field)
#define ALERTS                                        \
    ROW("alerts", alerts), .members = SECTION_ALERTS, \
                           .flag_offset = offsetof(struct alerts_conf, is_given)
#define SCHEDULE(kind) TASK(schedule.text), .variant = (kind), .needs = &its_schedule

/* clang-format off */
static const struct key top_keys[] = {
    [TOP_STOP_TIMEOUT] = { ROW("stop_timeout", duration), TOP(stop_timeout),
        .fallback = 90 * USEC_SEC },
    [TOP_HISTORY] = { ROW("history", duration), TOP(history), .fallback = 30 * USEC_DAY },
    [TOP_HISTORY_SIZE] = { ROW("history_size", size), TOP(history_size),
        .fallback = 1024 * MEGABYTE, .min = MEGABYTE },
    [TOP_CONTROL_GROUP] = { ROW("control_group", text), TOP(control_group),
        .check = check_account },
    [TOP_CRONTABS] = { ROW("crontabs", bool), TOP(crontabs) },
    [TOP_METRICS_FILE] = { ROW("metrics_file", text), TOP(metrics_file), .check = check_path },
    [TOP_ALERTS] = { ALERTS },
    [TOP_FLEET] = { ROW("fleet", group), .members = SECTION_FLEET },
    [TOP_DEFAULTS] = { ROW("defaults", defaults) },
    [TOP_POOLS] = { ROW("pools", entries), .members = SECTION_POOL },
    [TOP_TASKS] = { ROW("tasks", entries), .members = SECTION_TASK },
    { 0 },
};

static const struct key alert_keys[] = {
    { ROW("mail_to", list), ALERT(mail_to), .check = check_mail_address },
    { ROW("webhook", secret), ALERT(webhook), .check = check_url },
    { ROW("task", text), ALERT(task), .check = check_name },
    { ROW("remind", duration), ALERT(remind), .fallback = USEC_DAY },
    { ROW("output", bool), ALERT(output) },
    { 0 },
};

static const struct key fleet_keys[] = {
    { ROW("name", text), TOP(fleet.name), .check = check_name },
    { ROW("postgres", text), TOP(fleet.postgres) },
    { ROW("lease", duration), TOP(fleet.lease),
        .fallback = 30 * USEC_SEC, .min = 2 * USEC_SEC, .max = USEC_HOUR },
    { 0 },
};

static const struct key pool_keys[] = {
    [POOL_KEY_NAME] = { ROW("name", text), POOL(name), .check = check_name },
    [POOL_KEY_TYPE] = { ROW("type", keyword), POOL(type), .keywords = pool_type_names },
    [POOL_KEY_THREADS] = { ROW("threads", integer), POOL(threads),
        .min = 1, .max = THREADS_MAX, .needs = &sized },
    [POOL_KEY_CORE] = { ROW("core", integer), POOL(core), .max = THREADS_MAX },
    [POOL_KEY_MAX] = { ROW("max", integer), POOL(max),
        .min = 1, .max = THREADS_MAX },
    [POOL_KEY_KEEP_ALIVE] = { ROW("keep_alive", duration), POOL(keep_alive),
        .fallback = 60 * USEC_SEC },
    [POOL_KEY_CORE_TIMEOUT] = { ROW("core_timeout", bool), POOL(core_timeout) },
    [POOL_KEY_PRESTART] = { ROW("prestart", bool), POOL(prestart) },
    [POOL_KEY_QUEUE] = { ROW("queue", keyword), POOL(queue),
        .keywords = queue_kind_names },
    [POOL_KEY_QUEUE_SIZE] = { ROW("queue_size", integer), POOL(queue_size),
        .fallback = 1024, .max = QUEUE_SIZE_MAX, .needs = &bounded },
    [POOL_KEY_GROW_FIRST] = { ROW("grow_first", bool), POOL(grow_first) },
    [POOL_KEY_ON_REJECT] = { ROW("on_reject", keyword), POOL(on_reject),
        .keywords = reject_policy_names },
    [POOL_KEY_GROW_LIMIT] = { ROW("grow_limit", integer), POOL(grow_limit),
        .min = 1, .max = THREADS_MAX, .needs = &growing },
    [POOL_KEY_THREAD_NAME] = { ROW("thread_name", text), POOL(thread_name), .check = check_name },
    [POOL_KEY_STACK_SIZE] = { ROW("stack_size", size), POOL(stack_size),
        .min = 64 * 1024, .max = 1024 * MEGABYTE },
    [POOL_KEY_CPUS] = { ROW("cpus", cpus), POOL(cpus) },
    [POOL_KEY_NICE] = { ROW("nice", integer), NICE(pool_conf) },
    [POOL_KEY_LIMITS] = { ROW("limits", group), .members = SECTION_BUDGET },
    [POOL_KEY_SCOPE] = { ROW("scope", keyword), POOL(scope), .keywords = scope_names },
    [POOL_KEY_FLEET_MAX] = { ROW("fleet_max", integer), POOL(fleet_max),
        .min = 1, .max = 1000000, .needs = &fleet_pool },
    [POOL_KEY_USER] = { ROW("user", text), POOL(user),
        .check = check_account, .needs = &fleet_pool },
    { 0 },
};

#define TREE_LIMITS(PLACE) \
    { ROW("memory", size), PLACE(memory), .min = MEGABYTE }, \
    { ROW("cpu", percent), PLACE(cpu), .min = 1, .max = INT64_C(100) * CPU_SETSIZE }, \
    { ROW("processes", integer), PLACE(processes), .min = 1, .max = PROCESSES_MAX }
#define OF_POOL(field) POOL(limits.field)
#define OF_TASK(field) TASK(limits.tree.field)

static const struct key budget_keys[] = { TREE_LIMITS(OF_POOL), { 0 } };

static const struct key limit_keys[] = {
    TREE_LIMITS(OF_TASK),
    { ROW("cpu_time", duration), TASK(limits.cpu_time), .min = USEC_SEC },
    { ROW("open_files", integer), TASK(limits.open_files), .min = 1, .max = INT_MAX },
    { 0 },
};

static const struct key task_keys[] = {
    [KEY_NAME] = { ROW("name", text), TASK(name), .check = check_name },
    [KEY_DESCRIPTION] = { ROW("description", text), TASK(description), .max = 4096 },
    [KEY_POOL] = { ROW("pool", text), TASK(pool),
        .fallback_text = POOL_DEFAULT, .check = check_name },
    [KEY_PRIORITY] = { ROW("priority", integer), TASK(priority), .min = INT_MIN, .max = INT_MAX },
    [KEY_ENABLED] = { ROW("enabled", bool), TASK(enabled), .fallback = true },
    [KEY_OPERATORS] = { ROW("operators", list), TASK(operators), .check = check_operator },
    [KEY_REPLACES] = { ROW("replaces", list), TASK(replaces), .check = check_not_blank },

    [KEY_COMMAND] = { ROW("command", text), TASK(command),
        .check = check_not_blank, .variant = ACTION_COMMAND, .needs = &its_action },
    [KEY_EXEC] = { ROW("exec", arguments), TASK(argv),
        .variant = ACTION_EXEC, .needs = &its_action },
    [KEY_PLUGIN] = { ROW("plugin", text), TASK(plugin),
        .check = check_not_blank, .variant = ACTION_PLUGIN, .needs = &its_action },
    [KEY_UNIT] = { ROW("unit", text), TASK(unit),
        .check = check_service, .variant = ACTION_UNIT, .needs = &its_action },
    [KEY_SHELL] = { ROW("shell", shell), TASK(shell),
        .fallback_text = default_shell, .needs = &shell_command },
    [KEY_ARGS] = { ROW("args", args), TASK(plugin_args), .fallback_text = "{}", .needs = &plugin },
    [KEY_IN_PROCESS] = { ROW("in_process", bool), TASK(in_process), .needs = &plugin },

    [KEY_DELAY] = { ROW("delay", interval), SCHEDULE(SCHEDULE_DELAY) },
    [KEY_AT] = { ROW("at", text), SCHEDULE(SCHEDULE_AT), .max = 100 },
    [KEY_FIXED_RATE] = { ROW("fixed_rate", interval), SCHEDULE(SCHEDULE_FIXED_RATE),
        .min = USEC_MS },
    [KEY_FIXED_DELAY] = { ROW("fixed_delay", interval), SCHEDULE(SCHEDULE_FIXED_DELAY),
        .min = USEC_MS },
    [KEY_CRON] = { ROW("cron", cron), SCHEDULE(SCHEDULE_CRON), .max = 1000 },
    [KEY_INITIAL_DELAY] = { ROW("initial_delay", duration), TASK(schedule.initial_delay),
        .needs = &host_interval },
    [KEY_TIMEZONE] = { ROW("timezone", zone), TASK(schedule.zone) },
    [KEY_JITTER] = { ROW("jitter", jitter), TASK(jitter), .needs = &scheduled },
    [KEY_OVERLAP] = { ROW("overlap", keyword), TASK(overlap), .keywords = overlap_policy_names },
    [KEY_MISSED] = { ROW("missed", keyword), TASK(missed),
        .fallback = MISSED_RUN_ONCE, .keywords = missed_policy_names, .needs = &scheduled },
    [KEY_NOT_DURING] = { ROW("not_during", quiet), TASK(not_during), .needs = &self_starting },
    [KEY_WHEN_QUIET] = { ROW("when_quiet", keyword), TASK(when_quiet),
        .keywords = quiet_policy_names, .needs = &quietened },
    [KEY_SCOPE] = { ROW("scope", keyword), TASK(scope), .keywords = scope_names },

    [KEY_WATCH] = { ROW("watch", text), TASK(watch), .check = check_watch, .needs = &watchable },
    [KEY_AFTER] = { ROW("after", list), TASK(after), .check = check_name },
    [KEY_PARAMS] = { ROW("params", params), TASK(params), .needs = &own_process },
    [KEY_STDIN_FROM] = { ROW("stdin_from", text), TASK(stdin_from),
        .check = check_name, .needs = &own_process },
    [KEY_LOCKS] = { ROW("locks", list), TASK(locks), .check = check_name, .needs = &acting },
    [KEY_SHARED_LOCKS] = { ROW("shared_locks", list), TASK(shared_locks),
        .check = check_name, .needs = &acting },
    [KEY_ONLY_IF] = { ROW("only_if", text), TASK(only_if),
        .check = check_not_blank, .needs = &own_process },
    [KEY_SUCCESS_STATUS] = { ROW("success_status", statuses), TASK(success_status),
        .needs = &program },

    [KEY_TIMEOUT] = { ROW("timeout", duration), TASK(timeout) },
    [KEY_KILL_AFTER] = { ROW("kill_after", duration), TASK(kill_after),
        .fallback = 10 * USEC_SEC, .needs = &own_process },
    [KEY_KILL_SIGNAL] = { ROW("kill_signal", signal), TASK(kill_signal),
        .fallback = SIGTERM, .needs = &program },
    [KEY_RETRIES] = { ROW("retries", integer), TASK(retries), .max = 1000000 },
    [KEY_RETRY_DELAY] = { ROW("retry_delay", duration), TASK(retry_delay),
        .fallback = 10 * USEC_SEC },
    [KEY_RETRY_MAX_DELAY] = { ROW("retry_max_delay", duration), TASK(retry_max_delay),
        .fallback = USEC_HOUR },
    [KEY_STOP_AFTER_FAILURES] = { ROW("stop_after_failures", integer), TASK(stop_after_failures),
        .max = 1000000 },
    [KEY_ON_SUCCESS] = { ROW("on_success", list), TASK(on_success), .check = check_name },
    [KEY_ON_FAILURE] = { ROW("on_failure", list), TASK(on_failure), .check = check_name },
    [KEY_EXPECT_SUCCESS] = { ROW("expect_success", duration), TASK(expect_success) },
    [KEY_MAIL_TO] = { ROW("mail_to", list), TASK(mail_to), .check = check_mail_address },
    [KEY_MAIL_ON] = { ROW("mail_on", keyword), TASK(mail_on),
        .keywords = mail_trigger_names, .needs = &mailing },
    [KEY_ALERTS] = { ALERTS },

    [KEY_USER] = { ROW("user", text), TASK(user), .check = check_account, .needs = &own_process },
    [KEY_GROUP] = { ROW("group", text), TASK(group),
        .check = check_account, .needs = &own_process },
    [KEY_PAM_SESSION] = { ROW("pam_session", bool), TASK(pam_session), .needs = &program },
    [KEY_DIRECTORY] = { ROW("directory", text), TASK(directory),
        .check = check_path, .needs = &own_process },
    [KEY_UMASK] = { ROW("umask", umask), TASK(umask), .fallback = 022, .needs = &own_process },
    [KEY_NICE] = { ROW("nice", integer), NICE(task_conf), .needs = &own_process },
    [KEY_IO_CLASS] = { ROW("io_class", keyword), TASK(io_class),
        .keywords = io_class_names, .needs = &own_process },
    [KEY_LIMITS] = { ROW("limits", group), .members = SECTION_LIMITS, .needs = &own_process },
    [KEY_SYSTEMD] = { ROW("systemd", sandbox), TASK(sandbox), .needs = &sandboxable },
    [KEY_STDIN] = { ROW("stdin", text), TASK(stdin_text),
        .max = MEGABYTE, .needs = &own_process },
    [KEY_ENV] = { ROW("env", env), TASK(env), .check = check_assignment, .needs = &own_process },
    [KEY_ENV_FILE] = { ROW("env_file", text), TASK(env_file),
        .check = check_path, .needs = &own_process },
    [KEY_INHERIT_ENV] = { ROW("inherit_env", inherit), TASK(inherit_env),
        .flag_offset = offsetof(struct task_conf, inherit_all_env),
        .check = check_variable, .needs = &own_process },
    [KEY_OUTPUT_LIMIT] = { ROW("output_limit", size), TASK(output_limit), .fallback = MEGABYTE },
    [KEY_KEEP_OUTPUT] = { ROW("keep_output", size), TASK(keep_output), .fallback = 64 * MEGABYTE },
    [KEY_MERGE_STDERR] = { ROW("merge_stderr", bool), TASK(merge_stderr), .needs = &own_process },
    { 0 },
};
/* clang-format on */

_Static_assert(G_N_ELEMENTS(task_keys) - 1 <= KEYS_MAX, "a key_set has a bit for each key");

const struct key *const section_keys[SECTION_COUNT] = {
    [SECTION_TOP] = top_keys,       [SECTION_POOL] = pool_keys,   [SECTION_TASK] = task_keys,
    [SECTION_LIMITS] = limit_keys,  [SECTION_FLEET] = fleet_keys, [SECTION_ALERTS] = alert_keys,
    [SECTION_BUDGET] = budget_keys,
};
