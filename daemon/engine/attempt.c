#include "engine/attempt.h"

#include "engine/chain.h"
#include "engine/conditions.h"
#include "engine/ending.h"
#include "engine/fleet_runs.h"
#include "engine/flow.h"
#include "engine/locks.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/records.h"
#include "engine/run.h"
#include "engine/stuck.h"
#include "engine/tally.h"
#include "engine/turn.h"
#include "schedule/shared.h"

#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#define MESSAGE_LIFE (3 * USEC_DAY)
enum { STATUS_NO_PROGRAM = 127 };

/* From here on, a shell's status means that it could not run the command, or a signal ended it. */
enum { SHELL_TROUBLE = 126 };

static struct attempt *attempt_new(struct task *task, const struct run_spec *spec,
                                   const struct pool *pool)
{
    struct attempt *attempt = g_new(struct attempt, 1);
    *attempt = (struct attempt){
        .job.task = task_conf_ref(task->conf),
        .job.spec = spec,
        .job.pool = shared_ref(pool->conf),
        .job.ended = task->engine->job_ended,
        .job.outcome = { .stopped_as = RESULT_NONE, .exit_status = -1 },
        .engine = task->engine,
    };
    return attempt;
}

void attempt_free(struct attempt *attempt)
{
    if (!attempt)
        return;
    struct job *job = &attempt->job;
    if (attempt->run)
        attempt->run->attempt = NULL;
    g_free(job->outcome.error);
    g_clear_pointer(&job->outcome.output, g_bytes_unref);
    task_conf_unref((struct task_conf *)job->task);
    pool_conf_unref(job->pool);
    g_free(attempt);
}

static void replace_task(struct job *job, struct task_conf *conf)
{
    task_conf_unref((struct task_conf *)job->task);
    job->task = conf;
}

static struct job *use_spec(struct attempt *attempt, struct run_spec spec)
{
    attempt->spec = spec;
    attempt->job.spec = &attempt->spec;
    return &attempt->job;
}

static struct job *attach_attempt(struct run *run, bool is_condition)
{
    run->attempt = attempt_new(run->task, &run->spec, run->pool);
    run->attempt->run = run;
    if (!is_condition)
        return &run->attempt->job;
    struct run_spec spec = run->spec;
    spec.attempt = 0;
    spec.input = NULL;
    return use_spec(run->attempt, spec);
}

static struct deadlines deadlines_of(const struct run *run)
{
    const struct task_conf *conf = run->task->conf;
    usec_t timeout = run->spec.submission ? run->spec.submission->timeout : conf->timeout;
    return (struct deadlines){
        .timeout_at = timeout ? usec_add(run->task->engine->now, timeout) : USEC_NEVER,
        .lease_term_at = run->lease.id ? run->lease.term_at : USEC_NEVER,
        .lease_kill_at = run->lease.id ? run->lease.kill_at : USEC_NEVER,
        .kill_after = conf->kill_after,
        .stopped_as = RESULT_NONE,
    };
}

/* Returns false if the job has its outcome already. */
static bool needs_runner(const struct run *run, struct job *job)
{
    const char *parent = job->task->stdin_from;
    const struct output_origin *input = parent ? flow_output_for(run, parent) : NULL;
    if (input)
        job->stdin_from = *input;
    if (job->task->action == ACTION_NONE)
        job->outcome.ok = true;
    else if (parent && !input)
        job->outcome.error = g_strdup("stdin_from: its task has not run in this flow");
    else
        return true;
    job->outcome.ended = job->start.time;
    return false;
}

void attempt_start(struct run *run)
{
    struct engine *engine = run->task->engine;
    run_move(run, ON_START_RECORDED);
    bool is_condition = run->task->conf->only_if && !run->meets_condition && !run_is_retrying(run);
    struct job *job = attach_attempt(run, is_condition);
    if (is_condition)
        replace_task(job, task_conf_for_condition(run->task->conf));
    else if (is_fleet_id(run->spec.id))
        replace_task(job, fleet_run_starts(run));
    job->deadlines = deadlines_of(run);
    if (run->step_conf)
        job->deadlines.kill_after = run->step_conf->kill_after;
    job->start = (struct job_start){
        .time = engine->now,
        .wall_time = engine->now_wall,
        .late = MAX(engine->now - run->due, 0),
        .lease = run->lease.id,
        .is_outside_pool = run->placed_in != run->pool,
    };
    engine->unsupervised += !run_is_supervised(run);

    if (!is_condition) {
        struct event event = run_event(run, EVENT_STARTED);
        event.thread = run->step.name;
        event.late = run->task->last_late = job->start.late;
        tally(engine, run->task, &event);
        chain_add_steps(run);
    }
    stuck_watch(run);
    if (needs_runner(run, job))
        engine->options.runner->start(engine->options.runner, job);
    else
        attempt_finish(run->attempt);
}

/* An adopted attempt has a supervisor, even if its task has since become an in-process plugin. */
static void keep_supervised(struct job *job)
{
    const struct task_conf *task = job->task;
    if (runs_in_process(task))
        replace_task(job, task_conf_new(task->name, task->pool, (const char *[]){ "false", NULL }));
}

static struct job *take_back_resources(struct run *run, const struct found_attempt *found)
{
    struct engine *engine = run->task->engine;
    struct pool *pool = pool_find(engine, found->pool);
    turn_take(run);
    if (!run->locks)
        locks_adopt(run, run->task->conf->locks, run->task->conf->shared_locks);
    place_choose_pool(run, pool ? pool : pool_for(run));
    if (!found->has_ended || !found->attempt)
        place_adopt(run, found->start.is_outside_pool ? engine->overflow : run->pool);
    run->lease = (struct fleet_lease){ found->start.lease, found->deadlines.lease_term_at,
                                       found->deadlines.lease_kill_at };
    if (run->lease.id && engine->options.fleet)
        engine->options.fleet->adopt(engine->options.fleet, run->lease.id, run->spec.id);
    run_move(run, ON_ADOPTED);
    return attach_attempt(run, !found->attempt);
}

void attempt_adopt(struct task *task, struct run *run, const struct found_attempt *found)
{
    struct engine *engine = task->engine;
    struct run_spec bare = { .id = found->run, .attempt = found->attempt, .cause = found->cause };
    struct job *job = run ? take_back_resources(run, found)
                          : use_spec(attempt_new(task, NULL, engine->overflow), bare);
    keep_supervised(job);
    engine->unsupervised += run && !run_is_supervised(run);
    job->start = found->start;
    job->deadlines = found->deadlines;
    job->handle = found->handle;
    if (run && !found->has_ended)
        stuck_watch(run);
    engine->options.runner->adopt(engine->options.runner, job);
}

static bool has_succeeded(const struct job *job)
{
    const struct job_outcome *outcome = &job->outcome;
    const char *statuses = job->spec->attempt ? job->task->success_status : NULL;
    return outcome->ok ||
           (statuses && outcome->exit_status > 0 && !outcome->error &&
            !is_memory_limit(outcome->limit) && strchr(statuses, outcome->exit_status));
}

static struct event finished_event(const struct run *run)
{
    const struct job *job = &run->attempt->job;
    const struct job_outcome *outcome = &job->outcome;
    struct event event = run_event(run, EVENT_FINISHED);
    event.result = outcome->stopped_as != RESULT_NONE ? outcome->stopped_as
                   : has_succeeded(job)               ? RESULT_OK
                                                      : RESULT_FAILED;
    event.text = outcome->error;
    if (event.result == RESULT_LOST && run->lease.id && outcome->ended >= run->lease.term_at)
        event.text = "it was stopped because its lease could not be renewed";
    event.exit_status = outcome->exit_status;
    event.signal = outcome->signal;
    event.cpu = outcome->cpu;
    event.max_rss_kb = outcome->max_rss_kb;
    event.max_processes = outcome->max_processes;
    event.read_bytes = outcome->read_bytes;
    event.written_bytes = outcome->written_bytes;
    event.limit = outcome->limit;
    event.started = job->start.wall_time;
    event.late = job->start.late;
    event.duration = MAX(outcome->ended - job->start.time, 0);
    event.printed = job->spec->attempt ? outcome->printed : 0;
    event.receipt = outcome->receipt;
    return event;
}

/* A webhook's 4xx, but for those that speak of the URL or the moment, and so of every message. */
static bool server_refuses_message(const char *error)
{
    static const char answered[] = "the server answered with status "; /* as the http plugin says */
    long status =
        error && g_str_has_prefix(error, answered) ? strtol(error + strlen(answered), NULL, 10) : 0;
    return status / 100 == 4 && status != 401 && status != 404 && status != 408 && status != 429;
}

/* A refusal may yet be the URL's fault, so the message is tried again until it holds up another. */
static bool may_yet_be_delivered(const struct run *run, const struct event *end)
{
    const struct engine *engine = run->task->engine;
    int status = end->exit_status;
    bool is_refused =
        run->task == engine->mail
            ? status == EX_DATAERR || status == EX_NOUSER || status == STATUS_NO_PROGRAM
            : run->task->line.length && server_refuses_message(end->text);
    bool is_test = run->spec.cause == CAUSE_REQUEST;
    return event_is_failure(end) && !is_refused && !is_test &&
           engine->now_wall - run->spec.scheduled < MESSAGE_LIFE;
}

static bool deserves_retry(const struct run *run, const struct event *end)
{
    unsigned retries =
        run->spec.submission ? run->spec.submission->retries : run->task->conf->retries;
    if (run->cancelled || run->task->removed ||
        run->spec.attempt - run->spec.first_attempt >= retries)
        return false;
    if (run_is_message(run))
        return may_yet_be_delivered(run, end);
    return end->result == RESULT_FAILED || end->result == RESULT_TIMEOUT;
}

static usec_t retry_delay(const struct task_conf *conf, unsigned failed_attempts)
{
    usec_t delay = conf->retry_delay;
    for (unsigned i = 1; i < failed_attempts && delay > 0 && delay < conf->retry_max_delay; i++)
        delay *= 2;
    return MIN(delay, MAX(conf->retry_max_delay, conf->retry_delay));
}

static void retry(struct run *run, struct event *finished)
{
    struct engine *engine = run->task->engine;
    finished->retry_in =
        retry_delay(run->task->conf, run->spec.attempt - run->spec.first_attempt + 1);
    tally(engine, run->task, finished);

    run_release_lease(run, finished->result);
    place_give_back(run);
    run->start_commit = 0;
    run->spec.attempt++;
    run->spec.not_before = engine->now_wall + finished->retry_in;
    run->due = engine->now + finished->retry_in;
    run_move(run, ON_RETRY);
    run_wake_at(run, run->due);
    records_save_run(run, SAVED_OWED);
    records_require(engine, COMMIT_WRITTEN);
}

void attempt_conclude(struct run *run, struct event *finished, GBytes *output)
{
    if (deserves_retry(run, finished))
        retry(run, finished);
    else
        run_end(run, finished, finished->result, output);
}

static void skip_for_condition(struct run *run, const char *text, const struct event *end)
{
    struct event skip = run_event(run, EVENT_SKIPPED);
    skip.reason = "condition";
    skip.text = text;
    skip.receipt = end->receipt;
    skip.last_output = end->printed ? end->last_output : NULL; /* so history has its file */
    run_end(run, &skip, RESULT_NONE, NULL);
}

static void finish_condition(struct run *run, struct event *event, GBytes *output)
{
    int status = event->exit_status;
    if (run->cancelled && event->result == RESULT_OK) {
        run_finish_unstarted(run, RESULT_CANCELLED, NULL);
    } else if (event->result == RESULT_OK) {
        run->meets_condition = true;
        run->due += event->duration;
        run_move(run, ON_CONDITION_MET);
        run_move_to_front(run);
    } else if (event->result == RESULT_FAILED && status > 0 && status < SHELL_TROUBLE &&
               !event->text) {
        g_autofree char *text = g_strdup_printf("only_if exited with status %d", status);
        skip_for_condition(run, text, event);
    } else {
        g_autofree char *text = g_strjoin(": ", "in only_if", event->text, NULL);
        event->text = text;
        run_end(run, event, event->result, output);
    }
}

static void finish_run(struct run *run, GBytes *output)
{
    struct engine *engine = run->task->engine;
    g_autoptr(GBytes) tail = output_tail(output);
    struct event event = finished_event(run);
    event.last_output = tail;

    if (!run_is_supervised(run)) {
        engine->unsupervised--;
        /* Otherwise a crash would report a finished run as lost. */
        if (run->start_commit)
            records_require(engine, COMMIT_WRITTEN);
    }
    const struct job *job = &run->attempt->job;
    if (job->outcome.is_skipped && event.result == RESULT_OK)
        skip_for_condition(run, "a condition of its unit is not met", &event);
    else
        (job->spec->attempt ? attempt_conclude : finish_condition)(run, &event, output);
}

void attempt_finish(struct attempt *attempt)
{
    struct engine *engine = attempt->engine;
    if (attempt->job.outcome.serial > engine->marks.last_end) {
        engine->marks.last_end = attempt->job.outcome.serial;
        records_save_marks(engine);
    }
    if (attempt->run)
        finish_run(attempt->run, attempt->job.outcome.output);
    attempt_free(attempt);
}
