#include "report/fields.h"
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

struct walk {
    field_visitor *visit;
    void *context;
};

static void bytes(const struct walk *walk, const char *name, const char *value, size_t length)
{
    walk->visit(walk->context, &(struct field){ name, FIELD_TEXT, value, length, 0 });
}

static void text(const struct walk *walk, const char *name, const char *value)
{
    if (value)
        bytes(walk, name, value, strlen(value));
}

static void number(const struct walk *walk, const char *name, int64_t value)
{
    walk->visit(walk->context, &(struct field){ name, FIELD_NUMBER, .number = value });
}

static void number_if_set(const struct walk *walk, const char *name, int64_t value)
{
    if (value)
        number(walk, name, value);
}

static void flag(const struct walk *walk, const char *name, bool value)
{
    walk->visit(walk->context, &(struct field){ name, FIELD_FLAG, .number = value });
}

static void output_fields(const struct walk *walk, const struct event *event)
{
    text(walk, "stream", output_stream_names[event->stream]);
    bytes(walk, "line", event->line ? event->line : "", event->line_length);
    if (event->is_partial)
        flag(walk, "partial", true);
}

static void finished_fields(const struct walk *walk, const struct event *event)
{
    text(walk, "result", run_result_names[event->result]);
    if (event->signal)
        number(walk, "signal", event->signal);
    else if (event->exit_status >= 0)
        number(walk, "exit_status", event->exit_status);
    text(walk, "error", event->text);
    number_if_set(walk, "started_usec", event->started);
    if (event->started)
        number(walk, "late_usec", event->late);
    number(walk, "duration_usec", event->duration);
    number(walk, "cpu_usec", event->cpu);
    number(walk, "max_rss_kb", event->max_rss_kb);
    number_if_set(walk, "max_processes", event->max_processes);
    number_if_set(walk, "read_bytes", event->read_bytes);
    number_if_set(walk, "written_bytes", event->written_bytes);
    text(walk, "limit", event->limit ? limit_met_names[event->limit] : NULL);
    number_if_set(walk, "retry_in_usec", event->retry_in);
}

static void rejected_fields(const struct walk *walk, const struct event *event)
{
    text(walk, "policy", reject_policy_names[event->policy]);
    flag(walk, "dropped", event->dropped);
    number(walk, "pool_size", event->pool_size);
    number(walk, "active", event->active);
    number(walk, "queued", event->queued);
    number(walk, "completed", event->completed);
}

void event_visit_fields(const struct event *event, field_visitor *visit, void *context)
{
    const struct walk *walk = &(struct walk){ visit, context };
    number(walk, "time_usec", event->time);
    text(walk, "event", event_kind_names[event->kind]);
    text(walk, "task", event->task);
    text(walk, "pool", event->pool);
    number_if_set(walk, "run", event->run);
    number_if_set(walk, "batch", event->batch);
    number_if_set(walk, "flow", event->flow);
    number_if_set(walk, "attempt", event->attempt);
    number_if_set(walk, "scheduled_usec", event->scheduled);
    text(walk, "reason", event->reason);
    number_if_set(walk, "blocked_by", event->blocked_by);

    if (event->kind == EVENT_STARTED) {
        text(walk, "thread", event->thread);
        number(walk, "late_usec", event->late);
    } else if (event->kind == EVENT_OUTPUT) {
        output_fields(walk, event);
    } else if (event->kind == EVENT_FINISHED) {
        finished_fields(walk, event);
    } else if (event->kind == EVENT_REJECTED) {
        rejected_fields(walk, event);
    }

    text(walk, "origin", event->origin);
    g_autofree char *command = event->argv ? text_from_argv(event->argv) : NULL;
    text(walk, "command", command);
    text(walk, "name", event->name);
    g_autofree char *params = event->params ? text_from_argv(event->params) : NULL;
    text(walk, "params", params);
    number(walk, "count", event_count(event));
}

static void add_to_object(void *object, const struct field *field)
{
    g_autofree char *valid =
        field->type == FIELD_TEXT ? g_utf8_make_valid(field->text, field->length) : NULL;
    json_object_set_new_nocheck(object, field->name,
                                valid                       ? json_string_nocheck(valid)
                                : field->type == FIELD_FLAG ? json_boolean(field->number)
                                                            : json_integer(field->number));
}

json_t *event_json(const struct event *event)
{
    json_t *object = json_object();
    event_visit_fields(event, add_to_object, object);
    g_autofree char *message = event_message(event);
    json_object_set_new_nocheck(object, "message", json_string_nocheck(message));
    return object;
}

char *event_json_text(const struct event *event)
{
    json_auto_t *object = event_json(event);
    return json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);
}
