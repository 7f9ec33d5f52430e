#include "crontab/tasks.h"

#include "base/text.h"
#include "config/derive.h"

#include <string.h>
#include <unistd.h>

/* Each job has its own copy of the variables above it. */
#define USER_TASKS_MB_MAX 16
#define USER_KEEP_OUTPUT MEGABYTE

/* Each line that is logged takes some of the daemon's time. */
#define USER_OUTPUT_LIMIT (32 * 1024)

/* Else one failing job could keep the daemon and its log busy. */
#define USER_RETRY_DELAY_MIN (10 * USEC_SEC)

/* With the wait before it, within the ten seconds that Docker gives a container to stop. */
#define CONTAINER_KILL_AFTER (4 * USEC_SEC)

/* What a comment may set. A key that is not here is refused, so that a new one is safe until it has
 * been thought about. None of the first list may give a right, reach a task or pool that others
 * use, or have the daemon read a file. */
#define USER_KEYS                                                                             \
    "name", "description", "enabled", "timezone", "jitter", "overlap", "missed", "timeout",   \
        "retries", "retry_delay", "retry_max_delay", "stop_after_failures", "expect_success", \
        "mail_to", "mail_on", "umask", "merge_stderr"
static const char *const user_keys[] = { USER_KEYS, NULL };
static const char *const root_keys[] = {
    USER_KEYS,    "pool",  "priority",     "on_success",   "on_failure",
    "kill_after", "nice",  "limits",       "io_class",     "kill_signal",
    "directory",  "group", "env_file",     "output_limit", "keep_output",
    "operators",  "locks", "shared_locks", NULL,
};

static void set_schedule(struct task_conf *draft, const struct crontab_job *job,
                         const struct task_plan *plan)
{
    draft->schedule.kind = job->cron       ? SCHEDULE_CRON
                           : job->schedule ? SCHEDULE_REBOOT
                                           : SCHEDULE_NONE;
    draft->schedule.text = job->schedule;
    draft->schedule.cron = job->cron;
    draft->jitter = job->schedule ? job->settings.jitter_minutes * USEC_MIN : 0;
    draft->missed = MISSED_SKIP;
    draft->other_cron_ended = job->cron          ? plan->other_cron_ended
                              : plan->has_booted ? USEC_NEVER
                                                 : 0;
}

static void set_host_meaning(struct task_conf *draft, const struct crontab_job *job)
{
    draft->user = job->user;
    draft->overlap = OVERLAP_ALLOW;
    draft->mail_on = MAIL_ON_OUTPUT;
    draft->merge_stderr = true;
    draft->pam_session = true;
    if (draft->owner) {
        draft->keep_output = USER_KEEP_OUTPUT;
        draft->output_limit = USER_OUTPUT_LIMIT;
    }
    draft->source = SOURCE_HOST_CRONTAB;
}

static struct task_conf *make_plain_task(const struct crontab *crontab,
                                         const struct crontab_job *job, const char *const *env,
                                         const struct task_plan *plan, size_t *bytes)
{
    g_autofree char *origin = g_strdup_printf("%s:%u", crontab->source.path, job->line);
    g_auto(GStrv) recipients = crontab_job_recipients(job);
    const char *const *shell = STRING_LIST(job->settings.shell ? job->settings.shell : "/bin/sh");
    g_autofree char *error = NULL;
    g_autoptr(Zone) zone =
        job->settings.timezone ? zone_open(job->settings.timezone, &error) : NULL;

    g_autofree char *lock =
        crontab->source.is_restricted ? g_strconcat(USER_LOCK_PREFIX, job->user, NULL) : NULL;
    const char *const *locks = STRING_LIST(lock);

    struct task_conf draft = task_draft(ACTION_COMMAND, origin);
    g_autofree char *here =
        crontab->source.dialect == DIALECT_CONTAINER ? g_get_current_dir() : NULL;
    draft.name = job->name;
    draft.pool = POOL_CRONTABS;
    draft.shell = shell;
    draft.command = job->command;
    draft.stdin_text = job->input;
    draft.env = env;
    draft.shared_locks = lock ? locks : NULL;
    draft.mail_to = (const char *const *)recipients;
    draft.owner = crontab->source.is_restricted ? plan->owner : 0;
    draft.schedule.zone = zone ? zone : plan->host_zone;
    set_schedule(&draft, job, plan);
    if (crontab->source.dialect == DIALECT_CONTAINER) {
        draft.overlap = OVERLAP_SKIP;
        draft.inherit_all_env = true;
        draft.directory = here;
        draft.kill_after = CONTAINER_KILL_AFTER;
        draft.source = SOURCE_CONTAINER_CRONTAB;
    } else {
        set_host_meaning(&draft, job);
    }

    return task_draft_seal(&draft, bytes);
}

/* NULL after a fault. */
static struct task_conf *apply_comment(struct crontab *crontab, const struct crontab_job *job,
                                       struct task_conf *plain, const struct task_plan *plan,
                                       GHashTable *names)
{
    struct amendment amendment = {
        .text = job->keys,
        .allowed = crontab->source.is_restricted ? user_keys : root_keys,
        .owner = crontab->source.is_restricted ? crontab->source.user : NULL,
        .config = plan->config,
        .described = job->described,
    };
    g_autofree char *fault = NULL;
    struct task_conf *task = task_amend(plain, &amendment, &fault);
    if (task && crontab->source.is_restricted && task->retry_delay < USER_RETRY_DELAY_MIN) {
        fault = g_strdup("in this crontab, a retry must wait at least 10s");
        g_clear_pointer(&task, task_conf_unref);
    }
    if (task && names && !g_hash_table_add(names, (char *)crontab_keep(crontab, task->name))) {
        fault = g_strdup_printf("another job is named \"%s\"", task->name);
        g_clear_pointer(&task, task_conf_unref);
    }
    if (!task)
        crontab_report(crontab, job->line, true,
                       "the `# tpoold:` line above this job is ignored: %s", fault);
    return task;
}

GPtrArray *crontab_make_tasks(struct crontab *crontab, const struct task_plan *plan)
{
    GPtrArray *tasks = g_ptr_array_new_full(crontab->jobs->len, (GDestroyNotify)task_conf_unref);
    g_auto(Variables) variables = variables_new();
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

    size_t bytes = 0;
    size_t limit = (crontab->source.is_restricted ? USER_TASKS_MB_MAX : EXPANDED_MB_MAX) * MEGABYTE;
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        const struct crontab_job *job = crontab_job_at(crontab, i);
        if (bytes > limit) {
            crontab_report(crontab, job->line, true,
                           "with their variables, the jobs from here on take too much memory");
            break;
        }
        struct task_conf *plain = make_plain_task(
            crontab, job, crontab_job_variables(crontab, job, &variables), plan, &bytes);
        struct task_conf *amended =
            job->keys ? apply_comment(crontab, job, plain, plan, names) : NULL;
        g_ptr_array_add(tasks, amended ? amended : task_conf_ref(plain));
        task_conf_unref(plain);
    }
    return tasks;
}

void crontab_describe_keys(struct crontab *crontab)
{
    g_autoptr(Zone) zone = zone_open_host_or_utc();
    const struct task_plan plan = { .host_zone = zone };
    size_t bytes = 0;
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        struct crontab_job *job = crontab_job_at(crontab, i);
        if (!job->keys)
            continue;
        job->described = json_object();
        struct task_conf *plain = make_plain_task(crontab, job, NULL, &plan, &bytes);
        task_conf_unref(apply_comment(crontab, job, plain, &plan, NULL));
        task_conf_unref(plain);
    }
}
