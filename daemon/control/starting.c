/* The requests that start runs. */
#include "control/request.h"

#include "base/text.h"
#include "config/checks.h"
#include "control/fleet_requests.h"
#include "control/outcome.h"
#include "control/reruns.h"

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

static void ask_again(struct call *call);

/* Runs under the engine's lock. */
static void on_started(void *context, const struct request_result *result)
{
    struct call *call = context;
    struct start start = *(struct start *)call->state;
    if (result->status == REQUEST_AFTER_ENDED) {
        call_then(call, ask_again);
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

static char **strv_from(const json_t *list)
{
    char **strings = g_new0(char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        strings[i] = wire_to_bytes(json_array_get(list, i), NULL);
    return strings;
}

/* Passes the call if it returns NULL. */
static char **params_of(struct call *call)
{
    g_auto(GStrv) params = strv_from(json_object_get(call->request, "params"));
    FOR_EACH_STRING (entry, params) {
        if (!strchr(*entry, '=')) {
            call_fail(call, WIRE_BAD_REQUEST, "each item of \"params\" must be NAME=value");
            return NULL;
        }
    }
    return g_steal_pointer(&params);
}

void answer_run(struct call *call)
{
    g_auto(GStrv) params = params_of(call);
    if (!params)
        return;
    expect(call, (struct start){ .count = 1 });
    engine_run_task(call->daemon->engine, wire_text(call->request, "task"),
                    (const char *const *)params, call->origin, on_started, call);
}

static json_t *times_as_text(const struct zone *zone, const GArray *times)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < times->len; i++) {
        g_autofree char *text = zone_format_time(zone, g_array_index(times, usec_t, i));
        json_array_append_new(list, json_string(text));
    }
    return json_pack("{so}", "times", list);
}

void answer_backfill(struct call *call)
{
    g_autoptr(GArray) views = request_task(call);
    g_auto(GStrv) params = views ? params_of(call) : NULL;
    if (!params)
        return;
    const struct task_view *task = &g_array_index(views, struct task_view, 0);
    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(usec_t));
    g_autofree char *fault = backfill_times(call->request, *task, times);
    if (fault) {
        call_fail(call, WIRE_REFUSED, "%s", fault);
    } else if (wire_flag(call->request, "dry_run")) {
        call_succeed(call, times_as_text(task->conf->schedule.zone, times));
    } else {
        expect(call, (struct start){ .count = times->len });
        engine_backfill(call->daemon->engine, task->conf->name, (const char *const *)params, times,
                        call->origin, on_started, call);
    }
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

/* Each once. */
static char **parents_from(const json_t *after)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    size_t count = json_is_array(after) ? json_array_size(after) : 1;
    char **ids = g_new0(char *, count + 1), **end = ids;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(after) ? json_array_get(after, i) : after;
        g_autofree char *id = g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(item));
        if (!g_hash_table_contains(seen, id))
            g_hash_table_add(seen, *end++ = g_steal_pointer(&id));
    }
    return ids;
}

static struct submission *submission_from(const struct call *call)
{
    const json_t *request = call->request;
    const json_t *env = json_object_get(request, "env");
    const json_t *after = json_object_get(request, "after");
    const char *pool = wire_text(request, "pool");

    struct submission *submission = submission_new();
    submission->is_batch = ((struct start *)call->state)->is_batch;
    submission->fail_fast = wire_flag(request, "fail_fast");
    submission->origin = g_strdup(call->origin);
    submission->name = g_strdup(wire_text(request, "name"));
    submission->after = after ? parents_from(after) : NULL;
    submission->retries = wire_number(request, "retries");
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
    g_autofree char *bad_name = submission->name ? check_name(submission->name) : NULL;
    if (bad_name)
        return "a name has 1 to 200 printable bytes, and does not start with @, - or a space";
    if (submission->directory && !g_path_is_absolute(submission->directory))
        return "\"directory\" must be an absolute path";
    FOR_EACH_STRING (entry, submission->env)
        if (!strchr(*entry, '='))
            return "each item of \"env\" must be NAME=value";
    return NULL;
}

static void refuse_dependency(struct call *call, const char *noun, uint64_t id)
{
    bool is_retry = wire_number(call->request, "run");
    call_fail(call, WIRE_REFUSED, "nothing was %s: %s %" PRIu64 " did not succeed%s",
              is_retry ? "retried" : "submitted", noun, id, is_retry ? "; retry that first" : "");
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

/* The engine knows only the parents that are unfinished; history has the rest. One that history has
 * forgotten had succeeded, if it is not `failed_parent`. These two pass the call if they fail. */
static bool settle_dependency(struct call *call, uint64_t id, const struct saved_batch *retried,
                              GArray *unfinished)
{
    if (is_fleet_id(id)) {
        call_fail(call, WIRE_REFUSED, "only a run in a fleet pool can wait for %" PRIu64, id);
        return false;
    }
    if (engine_unfinished(call->daemon->engine, id)) {
        g_array_append_val(unfinished, id);
        return has_no_failure_yet(call, id);
    }
    g_autofree char *error = NULL;
    g_autoptr(json_t) outcome = past_outcome(call, id, &error);
    if (outcome ? !wire_number(outcome, "exit_code")
                : !error && retried && retried->failed_parent != id)
        return true;
    if (outcome)
        refuse_dependency(call, wire_number(outcome, "run") ? "run" : "batch", id);
    else if (error)
        call_fail(call, WIRE_REFUSED, "%s", error);
    else
        request_fail_unknown_run(call, id);
    return false;
}

static GArray *settle_dependencies(struct call *call, const struct submission *submission,
                                   const struct saved_batch *retried)
{
    g_autoptr(GArray) unfinished = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    FOR_EACH_STRING (item, submission->after)
        if (!settle_dependency(call, submission_parent(*item), retried, unfinished))
            return NULL;
    return g_steal_pointer(&unfinished);
}

static void submit(struct call *call)
{
    const struct start *start = call->state;
    struct submission *submission = submission_from(call);
    usec_t delay = submission->delay = wire_number(call->request, "delay_usec");
    usec_t not_before = delay ? g_get_real_time() + delay : wire_number(call->request, "at_usec");

    const char *fault = find_fault(call->request, submission);
    if (!fault && is_for_fleet_pool(call)) {
        fleet_submit(call, submission, command_list_ref(start->commands), not_before);
        return;
    }
    if (fault)
        call_fail(call, WIRE_BAD_REQUEST, "%s", fault);
    g_autoptr(GArray) unfinished = fault ? NULL : settle_dependencies(call, submission, NULL);
    if (unfinished)
        engine_submit(call->daemon->engine, submission, command_list_ref(start->commands),
                      not_before, unfinished, on_started, call);
    else
        submission_unref(submission);
}

void answer_submit(struct call *call)
{
    bool is_batch = json_object_get(call->request, "commands");
    struct command_list *commands = take_commands(call->request);
    expect(call, (struct start){ is_batch, .count = commands->items->len, .commands = commands });
    submit(call);
}

/* A parent ended just before the engine saw the request. */
static void ask_again(struct call *call)
{
    call_offload(call, wire_number(call->request, "run") ? answer_retry : submit);
}

static void retry_flow(struct call *call, uint64_t id, uint64_t flow)
{
    struct engine *engine = call->daemon->engine;
    if (engine_unfinished(engine, flow)) {
        call_fail(call, WIRE_REFUSED, "flow %" PRIu64 " has not ended; wait for it, or cancel it",
                  flow);
        return;
    }
    g_autofree char *error = NULL;
    g_autoptr(GPtrArray) events = history_flow(call->daemon->database, flow, &error);
    g_autoptr(GArray) runs = events ? flow_runs_to_retry(events, id, call->origin) : NULL;
    if (runs) {
        expect(call, (struct start){ .id = flow, .count = 1 });
        engine_retry_flow(engine, flow, runs, on_started, call);
    } else if (events) {
        call_fail(call, WIRE_REFUSED, "nothing to retry: %" PRIu64 " succeeded", id);
    } else {
        call_fail(call, WIRE_REFUSED, "%s", error);
    }
}

/* It is not a failed submission. */
static void retry_other(struct call *call, uint64_t id)
{
    g_autofree char *error = NULL;
    bool is_unfinished = engine_unfinished(call->daemon->engine, id);
    g_autoptr(json_t) outcome = past_outcome(call, id, &error);
    const char *task = wire_text(outcome, "task");
    if (is_unfinished)
        call_fail(call, WIRE_REFUSED, "nothing to retry: %" PRIu64 " has not ended", id);
    else if (!outcome)
        request_fail_unknown_run(call, id);
    else if (task && task[0] != '@')
        retry_flow(call, id,
                   wire_number(outcome, "flow") ? (uint64_t)wire_number(outcome, "flow") : id);
    else
        call_fail(call, WIRE_REFUSED, "nothing to retry: %" PRIu64 " %s", id,
                  wire_number(outcome, "exit_code") ? "is no longer kept" : "succeeded");
}

static void retry_submitted(struct call *call, uint64_t id, const struct saved_batch *failed)
{
    expect(call,
           (struct start){ names_batch(failed, id), id, .count = failed->commands->items->len });
    g_autoptr(GArray) unfinished = settle_dependencies(call, failed->submission, failed);
    if (unfinished)
        engine_retry(call->daemon->engine, failed, unfinished, on_started, call);
}

void answer_retry(struct call *call)
{
    uint64_t id = wire_number(call->request, "run");
    g_autofree char *error = NULL;
    struct saved_batch failed = { 0 };
    if (!history_failed_runs(call->daemon->database, id, 0, &failed, &error))
        call_fail(call, WIRE_REFUSED, "%s", error);
    else if (failed.submission)
        retry_submitted(call, id, &failed);
    else
        retry_other(call, id);
    saved_batch_clear(&failed);
}
