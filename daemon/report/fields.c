/* The named fields of an event, which the journal and JSON share. */
#include "report/format.h"

#include <string.h>

const char *const event_kind_names[] = {
    [EVENT_READY] = "ready",
    [EVENT_RELOADED] = "reloaded",
    [EVENT_CONFIG_ERROR] = "config_error",
    [EVENT_CONFIG_WARNING] = "config_warning",
    [EVENT_STOPPING] = "stopping",
    [EVENT_POOL_TERMINATED] = "pool_terminated",
    [EVENT_STARTED] = "started",
    [EVENT_OUTPUT] = "output",
    [EVENT_FINISHED] = "finished",
    [EVENT_REJECTED] = "rejected",
    [EVENT_SKIPPED] = "skipped",
    [EVENT_MISSED] = "missed",
    [EVENT_PAUSED] = "paused",
    [EVENT_RESUMED] = "resumed",
    [EVENT_OVERDUE] = "overdue",
    [EVENT_NOTICE] = "notice",
    [EVENT_TROUBLE] = "trouble",
    [EVENT_KIND_COUNT] = NULL,
};

const char *const output_stream_names[] = {
    [STREAM_STDOUT] = "stdout",
    [STREAM_STDERR] = "stderr",
    NULL,
};

static void bytes(json_t *fields, const char *name, const char *value, size_t length)
{
    json_object_set_new_nocheck(fields, name, json_stringn_nocheck(value, length));
}

static void text(json_t *fields, const char *name, const char *value)
{
    if (value)
        bytes(fields, name, value, strlen(value));
}

static void number(json_t *fields, const char *name, int64_t value)
{
    json_object_set_new_nocheck(fields, name, json_integer(value));
}

static void number_if_set(json_t *fields, const char *name, int64_t value)
{
    if (value)
        number(fields, name, value);
}

static void flag(json_t *fields, const char *name, bool value)
{
    json_object_set_new_nocheck(fields, name, json_boolean(value));
}

static void output_fields(json_t *fields, const struct event *event)
{
    text(fields, "stream", output_stream_names[event->stream]);
    bytes(fields, "line", event->line ? event->line : "", event->line_length);
    if (event->is_partial)
        flag(fields, "partial", true);
}

static void finished_fields(json_t *fields, const struct event *event)
{
    text(fields, "result", run_result_names[event->result]);
    if (event->signal)
        number(fields, "signal", event->signal);
    else if (event->exit_status >= 0)
        number(fields, "exit_status", event->exit_status);
    text(fields, "error", event->text);
    number_if_set(fields, "started_usec", event->started);
    if (event->started)
        number(fields, "late_usec", event->late);
    number(fields, "duration_usec", event->duration);
    number(fields, "cpu_usec", event->cpu);
    number(fields, "max_rss_kb", event->max_rss_kb);
    number_if_set(fields, "max_processes", event->max_processes);
    number_if_set(fields, "read_bytes", event->read_bytes);
    number_if_set(fields, "written_bytes", event->written_bytes);
    text(fields, "limit", event->limit ? limit_met_names[event->limit] : NULL);
    number_if_set(fields, "retry_in_usec", event->retry_in);
}

static void rejected_fields(json_t *fields, const struct event *event)
{
    text(fields, "policy", reject_policy_names[event->policy]);
    flag(fields, "dropped", event->dropped);
    number(fields, "pool_size", event->pool_size);
    number(fields, "active", event->active);
    number(fields, "queued", event->queued);
    number(fields, "completed", event->completed);
}

json_t *event_fields(const struct event *event)
{
    json_t *fields = json_object();
    number(fields, "time_usec", event->time);
    text(fields, "event", event_kind_names[event->kind]);
    text(fields, "task", event->task);
    text(fields, "pool", event->pool);
    number_if_set(fields, "run", event->run);
    number_if_set(fields, "batch", event->batch);
    number_if_set(fields, "flow", event->flow);
    number_if_set(fields, "attempt", event->attempt);
    number_if_set(fields, "scheduled_usec", event->scheduled);
    text(fields, "reason", event->reason);
    number_if_set(fields, "blocked_by", event->blocked_by);

    if (event->kind == EVENT_STARTED) {
        text(fields, "thread", event->thread);
        number(fields, "late_usec", event->late);
    } else if (event->kind == EVENT_OUTPUT) {
        output_fields(fields, event);
    } else if (event->kind == EVENT_FINISHED) {
        finished_fields(fields, event);
    } else if (event->kind == EVENT_REJECTED) {
        rejected_fields(fields, event);
    }

    text(fields, "origin", event->origin);
    g_autofree char *command = event->argv ? text_from_argv(event->argv) : NULL;
    text(fields, "command", command);
    text(fields, "name", event->name);
    g_autofree char *params = event->params ? text_from_argv(event->params) : NULL;
    text(fields, "params", params);
    number(fields, "count", event_count(event));
    return fields;
}

json_t *event_json(const struct event *event)
{
    json_t *object = event_fields(event);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_t *value = json_object_iter_value(at);
        const char *raw = json_string_value(value);
        if (raw && !g_utf8_validate_len(raw, json_string_length(value), NULL)) {
            g_autofree char *valid = g_utf8_make_valid(raw, (gssize)json_string_length(value));
            json_string_set_nocheck(value, valid);
        }
    }
    g_autofree char *message = event_message(event);
    json_object_set_new_nocheck(object, "message", json_string_nocheck(message));
    return object;
}

char *event_json_text(const struct event *event)
{
    json_auto_t *object = event_json(event);
    return json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);
}
