#include "fleet/encoding.h"

#include "base/text.h"
#include "output/outputs.h"

#include <string.h>

char *json_to_text(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text;
}

json_t *json_from_names(const char *const *names)
{
    json_t *array = json_array();
    for (; *names; names++)
        json_array_append_new(array, json_from_text(*names));
    return array;
}

json_t *json_from_text(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return json_string(valid);
}

json_t *json_from_bytes(const void *bytes, size_t size)
{
    g_autofree char *text = g_base64_encode(bytes, size);
    return json_string_nocheck(text);
}

GString *bytes_from_base64(const char *text)
{
    GString *bytes = g_string_new(text);
    gsize size = 0;
    if (bytes->len > 1)
        g_base64_decode_inplace(bytes->str, &size);
    return g_string_truncate(bytes, size);
}

static char **words_from_base64(const char *text)
{
    g_autoptr(GString) bytes = bytes_from_base64(text);
    return queued_command_argv(&(struct queued_command){ .size = bytes->len, .text = bytes->str },
                               &(struct submission){ .is_batch = false });
}

char **argv_from_base64(const char *command, bool is_batch)
{
    g_autoptr(GString) bytes = bytes_from_base64(command);
    return queued_command_argv(
        &(struct queued_command){ .size = MAX(bytes->len, 1), .text = bytes->str },
        &(struct submission){ .is_batch = is_batch });
}

static const char *const pause_reason_names[] = {
    [PAUSE_REQUEST] = "request", [PAUSE_FAILURES] = "failures", [PAUSE_ALL] = "all"
};

json_t *pause_json(const struct fleet_pause *pause)
{
    return json_pack("{ss* so* sI}", "reason", pause_reason_names[pause->reason], "origin",
                     json_from_text(pause->origin), "until", (json_int_t)pause->until);
}

struct fleet_pause pause_from_json(const json_t *json)
{
    const char *reason = text_at(json, "reason");
    return (struct fleet_pause){
        .reason = !reason                                                   ? PAUSE_NONE
                  : g_str_equal(reason, pause_reason_names[PAUSE_FAILURES]) ? PAUSE_FAILURES
                  : g_str_equal(reason, pause_reason_names[PAUSE_ALL])      ? PAUSE_ALL
                                                                            : PAUSE_REQUEST,
        .origin = text_at(json, "origin"),
        .until = json_integer_value(json_object_get(json, "until")),
    };
}

json_t *submission_json(const struct submission *submission)
{
    g_autoptr(GString) env = g_string_new(NULL);
    for (char **entry = submission->env; entry && *entry; entry++)
        g_string_append_len(env, *entry, strlen(*entry) + 1);
    const char *directory = submission->directory;
    json_t *after = json_array();
    FOR_EACH_STRING (item, submission->after)
        json_array_append_new(after, json_integer(submission_parent(*item)));
    return json_pack("{ss so* so si si sb so sI si so* so}", "pool", submission->pool, "name",
                     json_from_text(submission->name), "after", after, "priority",
                     submission->priority, "retries", (int)submission->retries, "fail_fast",
                     submission->fail_fast, "origin", json_from_text(submission->origin), "timeout",
                     (json_int_t)submission->timeout, "umask", (int)submission->umask, "directory",
                     directory ? json_from_bytes(directory, strlen(directory)) : NULL, "env",
                     json_from_bytes(env->str, env->len));
}

struct submission *submission_from_json(const json_t *json)
{
    const char *directory = text_at(json, "directory");
    struct submission *submission = submission_new();
    submission->id = number_at(json, "id");
    submission->is_batch = json_is_true(json_object_get(json, "is_batch"));
    submission->origin = g_strdup(text_at(json, "origin"));
    submission->name = g_strdup(text_at(json, "name"));
    submission->pool = g_strdup(text_at(json, "pool"));
    submission->priority = (int)number_at(json, "priority");
    submission->timeout = MAX(number_at(json, "timeout"), 0);
    submission->umask = number_at(json, "umask") & 0777;
    submission->directory = directory ? g_string_free(bytes_from_base64(directory), FALSE) : NULL;
    submission->env = words_from_base64(text_at(json, "env"));
    return submission;
}

json_t *end_json(const struct event *finished)
{
    json_t *detail =
        json_pack("{si si sI sI sI sI sI so*}", "exit_status", finished->exit_status, "signal",
                  finished->signal, "started", (json_int_t)finished->started, "duration",
                  (json_int_t)finished->duration, "cpu", (json_int_t)finished->cpu, "max_rss_kb",
                  (json_int_t)finished->max_rss_kb, "printed", (json_int_t)finished->printed,
                  "text", json_from_text(finished->text));
    json_t *end = json_pack("{sI si ss so}", "id", (json_int_t)finished->run, "attempt",
                            (int)finished->attempt, "result", run_result_names[finished->result],
                            "detail", detail);
    if (finished->last_output) {
        g_autoptr(GBytes) tail = output_true_end(finished->last_output, &(bool){ 0 });
        size_t size = g_bytes_get_size(tail);
        json_object_set_new(end, "output", json_from_bytes(g_bytes_get_data(tail, NULL), size));
        json_object_set_new(
            end, "unsent",
            json_pack("{sI}", "to", (json_int_t)(MAX(finished->printed, size) - size)));
    }
    return end;
}

struct event *event_from_end(const json_t *end)
{
    const json_t *detail = json_object_get(end, "detail");
    const json_t *exit_status = json_object_get(detail, "exit_status");
    enum run_result result = word_index(run_result_names, text_at(end, "result"));
    bool has_finished = result < FINISHED_RESULT_COUNT;
    g_auto(GStrv) argv = argv_from_base64(text_at(end, "command"), number_at(end, "batch"));
    g_autoptr(GBytes) output = g_string_free_to_bytes(bytes_from_base64(text_at(end, "output")));
    return event_copy(&(struct event){
        .kind = has_finished ? EVENT_FINISHED : EVENT_SKIPPED,
        .time = number_at(end, "ended"),
        .count = number_at(end, "count"),
        .task = TASK_SUBMITTED,
        .pool = text_at(end, "pool"),
        .origin = text_at(end, "origin"),
        .name = text_at(end, "name"),
        .run = number_at(end, "run"),
        .batch = number_at(end, "batch"),
        .argv = (const char *const *)argv,
        .text = text_at(detail, "text"),
        .reason = has_finished ? NULL : "dependency",
        .ends_run = json_is_true(json_object_get(end, "is_last")),
        .scheduled = number_at(end, "scheduled"),
        .attempt = number_at(end, "attempt"),
        .result = has_finished ? result : RESULT_OK,
        .exit_status = exit_status ? (int)json_integer_value(exit_status) : -1,
        .signal = (int)number_at(detail, "signal"),
        .started = number_at(detail, "started"),
        .duration = number_at(detail, "duration"),
        .cpu = number_at(detail, "cpu"),
        .max_rss_kb = number_at(detail, "max_rss_kb"),
        .retry_in = number_at(end, "retry_in"),
        .last_output = g_bytes_get_size(output) ? output : NULL,
    });
}
