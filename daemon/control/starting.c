/* The requests that start runs. */
#include "control/request.h"

#include "control/outcome.h"
#include "control/waiting.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>

enum { LARGE_BATCH = 10000 };

/* What the engine's answer is about. */
struct start {
    bool is_batch;
    uint64_t id;                   /* 0: the engine gives one */
    uint64_t count;                /* of the runs that were asked for */
    struct command_list *commands; /* a submission's, in case it has to be made again */
};

static void start_free(void *start)
{
    command_list_unref(((struct start *)start)->commands);
    g_free(start);
}

static void expect(struct call *call, struct start start)
{
    call_set_state(call, g_memdup2(&start, sizeof start), start_free);
}

static void submit_again(struct call *call);

/* Runs under the engine's lock. */
static void on_started(void *context, const struct request_result *result)
{
    struct call *call = context;
    struct start start = *(struct start *)call->state;
    if (result->status == REQUEST_AFTER_ENDED) {
        call_then(call, submit_again);
        return;
    }
    if (result->status == REQUEST_RESTARTING) {
        call_fail_with(call, WIRE_RESTARTING, RESTARTING, json_pack("{sb}", "resend", true));
        return;
    }
    if (result->status == REQUEST_REFUSED) {
        call_fail_with(call, WIRE_REFUSED, result->error, NULL);
        return;
    }

    uint64_t id = start.id ? start.id : result->id;
    json_t *fields = json_pack("{sI sI}", start.is_batch ? "batch" : "run", (json_int_t)id, "count",
                               (json_int_t)start.count);
    if (result->status == REQUEST_REJECTED) {
        call_fail_with(call, WIRE_REJECTED, result->error, fields);
    } else if (wire_flag(call->request, "wait") || result->holds_client) {
        wire_set_text(fields, "event", "accepted");
        call_row(call, fields);
        wait_for_new_runs(call, id, start.id ? 0 : start.count, start.is_batch);
    } else {
        call_acknowledge(call, fields);
    }
}

void answer_run(struct call *call)
{
    expect(call, (struct start){ .count = 1 });
    engine_run_task(call->daemon->engine, wire_text(call->request, "task"), call->origin,
                    on_started, call);
}

static char **strv_from(const json_t *list)
{
    char **strings = g_new0(char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        strings[i] = wire_to_bytes(json_array_get(list, i), NULL);
    return strings;
}

/* Takes a batch out of the request, where it is many times larger, and too long for the loop to
 * free. */
static struct command_list *take_commands(json_t *request)
{
    struct command_list *commands = command_list_new();
    const json_t *lines = json_object_get(request, "commands");
    if (!lines) {
        g_auto(GStrv) argv = strv_from(json_object_get(request, "argv"));
        command_list_add_argv(commands, &(struct submission){ .is_batch = false }, 0, 1, argv);
    }
    for (size_t i = 0; i < json_array_size(lines); i++) {
        size_t length;
        g_autofree char *line = wire_to_bytes(json_array_get(lines, i), &length);
        command_list_add(commands, (struct queued_command){ 0, 1, length + 1, line });
    }
    json_object_del(request, "commands");
    if (commands->items->len >= LARGE_BATCH)
        malloc_trim(0);
    return commands;
}

static struct submission *submission_from(const struct call *call)
{
    const json_t *request = call->request;
    const json_t *env = json_object_get(request, "env");
    const char *pool = wire_text(request, "pool");

    struct submission *submission = submission_new();
    submission->is_batch = ((struct start *)call->state)->is_batch;
    submission->fail_fast = wire_flag(request, "fail_fast");
    submission->origin = g_strdup(call->origin);
    submission->pool = g_strdup(pool ? pool : POOL_SUBMITTED);
    submission->priority = (int)wire_number(request, "priority");
    submission->timeout = wire_number(request, "timeout_usec");
    submission->directory = wire_to_bytes(json_object_get(request, "directory"), NULL);
    submission->umask = json_object_get(request, "umask") ? wire_number(request, "umask") : 022;
    submission->env = env ? strv_from(env) : NULL;
    return submission;
}

static const char *find_fault(const json_t *request, const struct submission *submission)
{
    if (json_object_get(request, "at_usec") && json_object_get(request, "delay_usec"))
        return "give a delay or a time, not both";
    if (submission->directory && !g_path_is_absolute(submission->directory))
        return "\"directory\" must be an absolute path";
    for (char **entry = submission->env; entry && *entry; entry++)
        if (!strchr(*entry, '='))
            return "each item of \"env\" must be NAME=value";
    return NULL;
}

static void refuse_dependency(struct call *call, const char *noun, uint64_t id)
{
    call_fail(call, WIRE_REFUSED, "nothing was submitted: %s %" PRIu64 " did not succeed", noun,
              id);
}

static bool names_batch(const struct saved_batch *failed, uint64_t id)
{
    return command_list_at(failed->commands, 0)->id != id;
}

/* The engine knows nothing of a batch's runs that ended before a restart, or before a retry of
 * others. Passes the call if it returns false. */
static bool has_no_failure_yet(struct call *call, uint64_t id)
{
    g_autofree char *error = NULL;
    struct saved_batch failed = { 0 };
    bool is_known = history_failed_runs(call->daemon->database, id, 1, &failed, &error);
    bool has_none = is_known && !failed.submission;
    if (!is_known)
        call_fail(call, WIRE_REFUSED, "%s", error);
    else if (!has_none)
        refuse_dependency(call, names_batch(&failed, id) ? "batch" : "run", id);
    saved_batch_clear(&failed);
    return has_none;
}

/* The engine takes only a dependency that is unfinished; history has the rest. Clears *after if it
 * has succeeded. Passes the call if it returns false. */
static bool settle_dependency(struct call *call, uint64_t *after)
{
    if (!*after)
        return true;
    if (engine_unfinished(call->daemon->engine, *after))
        return has_no_failure_yet(call, *after);

    g_autofree char *error = NULL;
    g_autoptr(json_t) outcome = past_outcome(call, *after, &error);
    if (outcome && wire_number(outcome, "exit_code") == 0) {
        *after = 0;
        return true;
    }
    if (outcome)
        refuse_dependency(call, wire_number(outcome, "run") ? "run" : "batch", *after);
    else if (error)
        call_fail(call, WIRE_REFUSED, "%s", error);
    else
        request_fail_unknown_run(call, *after);
    return false;
}

static void submit(struct call *call)
{
    const struct start *start = call->state;
    uint64_t after = wire_number(call->request, "after");
    if (!settle_dependency(call, &after))
        return;

    struct submission *submission = submission_from(call);
    const char *fault = find_fault(call->request, submission);
    if (fault) {
        submission_unref(submission);
        call_fail(call, WIRE_BAD_REQUEST, "%s", fault);
        return;
    }
    usec_t delay = wire_number(call->request, "delay_usec");
    usec_t not_before = delay ? g_get_real_time() + delay : wire_number(call->request, "at_usec");
    engine_submit(call->daemon->engine, submission, command_list_ref(start->commands), not_before,
                  after, on_started, call);
}

void answer_submit(struct call *call)
{
    bool is_batch = json_object_get(call->request, "commands");
    struct command_list *commands = take_commands(call->request);
    expect(call, (struct start){ is_batch, .count = commands->items->len, .commands = commands });
    submit(call);
}

/* The dependency ended just before the engine saw the request. */
static void submit_again(struct call *call)
{
    call_offload(call, submit);
}

static void refuse_retry(struct call *call, uint64_t id)
{
    g_autofree char *error = NULL;
    bool is_unfinished = engine_unfinished(call->daemon->engine, id);
    g_autoptr(json_t) outcome = past_outcome(call, id, &error);
    const char *task = wire_text(outcome, "task");
    if (is_unfinished)
        call_fail(call, WIRE_REFUSED, "nothing to retry: %" PRIu64 " has not ended", id);
    else if (!outcome)
        request_fail_unknown_run(call, id);
    else if (task && !g_str_equal(task, TASK_SUBMITTED))
        call_fail(call, WIRE_REFUSED,
                  "only submitted runs can be retried; for run %" PRIu64 ", use: tpoolctl run %s",
                  id, task);
    else
        call_fail(call, WIRE_REFUSED, "nothing to retry: %" PRIu64 " %s", id,
                  wire_number(outcome, "exit_code") ? "is no longer kept" : "succeeded");
}

void answer_retry(struct call *call)
{
    uint64_t id = wire_number(call->request, "run");
    g_autofree char *error = NULL;
    struct saved_batch failed = { 0 };
    if (!history_failed_runs(call->daemon->database, id, 0, &failed, &error)) {
        call_fail(call, WIRE_REFUSED, "%s", error);
    } else if (!failed.submission) {
        refuse_retry(call, id);
    } else {
        expect(call, (struct start){ names_batch(&failed, id), id,
                                     .count = failed.commands->items->len });
        engine_retry(call->daemon->engine, &failed, on_started, call);
    }
    saved_batch_clear(&failed);
}
