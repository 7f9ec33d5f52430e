#include "control/request.h"

#include "base/text.h"
#include "config/bounds.h"
#include "control/fleet_requests.h"
#include "crontab/crontab.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* A longer line is parsed on a worker. */
enum { SHORT_LINE_BYTES = 16 * 1024 };
enum { USER_REQUEST_MAX_VALUES = 10000 };

#define DURATION_MAX (100 * 366 * USEC_DAY)

enum field_type {
    FIELD_FLAG,
    FIELD_NUMBER,
    FIELD_IDS, /* one, or a list */
    FIELD_TEXT,
    FIELD_BYTES,
    FIELD_BYTES_LIST,
    FIELD_SEEN_LIST
};

/* A field means the same in every request that takes it. */
static const struct field {
    const char *name;
    enum field_type type;
    int64_t min, max; /* a number's value, or a list's length; the most bytes, if not the usual */
} fields[] = {
    { "after", FIELD_IDS, 1, LIST_MAX },
    { "all", FIELD_FLAG, 0, 0 },
    { "argv", FIELD_BYTES_LIST, 1, INT_MAX },
    { "at_usec", FIELD_NUMBER, 0, WIRE_TIME_MAX },
    { "binary", FIELD_FLAG, 0, 0 },
    { "bytes", FIELD_NUMBER, 1, INT64_MAX },
    { "commands", FIELD_BYTES_LIST, 1, BATCH_MAX_COMMANDS },
    { "core", FIELD_NUMBER, 0, INT_MAX },
    { "count", FIELD_NUMBER, 1, 100000 },
    { "delay_usec", FIELD_NUMBER, 0, DURATION_MAX },
    { "detail", FIELD_TEXT, 0, 0 },
    { "directory", FIELD_BYTES, 0, 0 },
    { "dry_run", FIELD_FLAG, 0, 0 },
    { "env", FIELD_BYTES_LIST, 0, INT_MAX },
    { "export", FIELD_BYTES_LIST, 0, INT_MAX },
    { "fail_fast", FIELD_FLAG, 0, 0 },
    { "failed", FIELD_FLAG, 0, 0 },
    { "follow", FIELD_FLAG, 0, 0 },
    { "from", FIELD_TEXT, 0, 0 },
    { "host", FIELD_TEXT, 0, 0 },
    { "limit", FIELD_NUMBER, 1, LIST_MAX_ROWS },
    { "lines", FIELD_NUMBER, 0, INT64_MAX },
    { "match", FIELD_TEXT, 0, 0 },
    { "max", FIELD_NUMBER, 1, INT_MAX },
    { "name", FIELD_TEXT, 0, 0 },
    { "order", FIELD_TEXT, 0, 0 },
    { "output", FIELD_FLAG, 0, 0 },
    { "pace", FIELD_FLAG, 0, 0 },
    { "params", FIELD_BYTES_LIST, 0, GROUP_MEMBERS_MAX },
    { "pool", FIELD_TEXT, 0, 0 },
    { "priority", FIELD_NUMBER, INT_MIN, INT_MAX },
    { "remove", FIELD_FLAG, 0, 0 },
    { "retries", FIELD_NUMBER, 0, 1000000 },
    { "run", FIELD_NUMBER, 1, INT64_MAX },
    { "seen", FIELD_SEEN_LIST, 0, INT_MAX },
    { "since_usec", FIELD_NUMBER, 0, WIRE_TIME_MAX },
    { "stream", FIELD_TEXT, 0, 0 },
    { "task", FIELD_TEXT, 0, 0 },
    { "text", FIELD_BYTES, 0, USER_CRONTAB_BYTES_MAX },
    { "timeout_usec", FIELD_NUMBER, 0, DURATION_MAX },
    { "to", FIELD_TEXT, 0, 0 },
    { "umask", FIELD_NUMBER, 0, 0777 },
    { "undo", FIELD_FLAG, 0, 0 },
    { "until_usec", FIELD_NUMBER, 1, WIRE_TIME_MAX },
    { "wait", FIELD_FLAG, 0, 0 },
    { "zone", FIELD_TEXT, 0, 0 },
};

static const struct request_kind {
    const char *name;
    call_step *answer;
    const char *const *one_of; /* exactly one of these fields is needed */
    const char *const *optional;
    bool is_public; /* shows no command, environment or output, and changes nothing */
    bool is_slow;   /* so it is answered on a worker */
} kinds[] = {
    { "status", answer_status, .is_public = true },
    { "pools", answer_pools, .is_public = true, .is_slow = true },
    { "tasks", answer_tasks, .optional = STRING_LIST("detail", "order", "match", "limit"),
      .is_public = true, .is_slow = true },
    { "metrics", answer_metrics, .is_public = true, .is_slow = true },
    { "alerts", answer_alerts, .optional = STRING_LIST("limit"), .is_public = true,
      .is_slow = true },
    { "runs", answer_runs, .optional = STRING_LIST("limit"), .is_slow = true },
    { "show", answer_show, STRING_LIST("task", "run"), .is_slow = true },
    { "next", answer_next, STRING_LIST("task"), STRING_LIST("count", "from", "zone"),
      .is_slow = true },
    { "history", answer_history,
      .optional = STRING_LIST("task", "run", "failed", "since_usec", "limit"), .is_slow = true },
    { "fleet", answer_fleet, .optional = STRING_LIST("task", "limit") },
    { "drain", answer_drain, .optional = STRING_LIST("host", "undo") },
    { "logs", answer_logs, STRING_LIST("run", "task"),
      STRING_LIST("follow", "lines", "bytes", "stream", "binary", "since_usec", "seen"),
      .is_slow = true },
    { "run", answer_run, STRING_LIST("task"),
      .optional = STRING_LIST("params", "wait", "output", "binary") },
    { "backfill", answer_backfill, STRING_LIST("task"),
      STRING_LIST("from", "to", "params", "dry_run"), .is_slow = true },
    { "submit", answer_submit, STRING_LIST("argv", "commands"),
      STRING_LIST("pool", "priority", "delay_usec", "at_usec", "timeout_usec", "after", "directory",
                  "env", "export", "umask", "fail_fast", "name", "retries", "wait", "output",
                  "binary"),
      .is_slow = true },
    { "wait", answer_wait, STRING_LIST("run"),
      STRING_LIST("output", "binary", "pace", "since_usec", "seen"), .is_slow = true },
    { "cancel", answer_cancel, STRING_LIST("run", "task", "pool"), .is_slow = true },
    { "retry", answer_retry, STRING_LIST("run"), STRING_LIST("wait", "output", "binary"),
      .is_slow = true },
    { "pause", answer_pause, STRING_LIST("task", "pool", "all"), STRING_LIST("until_usec"),
      .is_slow = true },
    { "resume", answer_pause, STRING_LIST("task", "pool", "all"), .is_slow = true },
    { "resize", answer_resize, STRING_LIST("pool"), STRING_LIST("core", "max"), .is_slow = true },
    { "test_alerts", answer_test_alerts, .is_slow = true },
    { "clear_alert", answer_clear_alert, STRING_LIST("task"), .is_slow = true },
    { "crontab", answer_crontab, .optional = STRING_LIST("text", "remove", "wait"),
      .is_slow = true },
    { "reload", answer_reload, .optional = STRING_LIST("dry_run") },
    { "restart", answer_restart, .is_slow = false },
};

const char *request_name(size_t index)
{
    return index < G_N_ELEMENTS(kinds) ? kinds[index].name : NULL;
}

/* Each check returns NULL, or a new message that says what is wrong. */

static char *check_bytes(const char *name, const json_t *value, size_t most)
{
    size_t length;
    g_autofree char *bytes = wire_to_bytes(value, &length);
    if (!bytes)
        return g_strdup_printf("\"%s\" takes text, or {\"base64\": \"...\"}", name);
    if (strlen(bytes) != length)
        return g_strdup_printf("\"%s\" cannot hold a NUL byte", name);
    if (length > most)
        return g_strdup_printf("a string in \"%s\" is over %zu bytes", name, most);
    return NULL;
}

static char *check_seen(json_t *item)
{
    json_int_t run, attempt, position;
    int ended;
    if (json_unpack(item, "{sI sI sI sb !}", "run", &run, "attempt", &attempt, "position",
                    &position, "ended", &ended) == 0 &&
        position >= 0)
        return NULL;
    return g_strdup("each item of \"seen\" must have run, attempt, position and ended");
}

static char *check_id(const char *name, const json_t *item)
{
    return json_integer_value(item) > 0 ? NULL : g_strdup_printf("\"%s\" takes ids of runs", name);
}

static char *check_item(const struct field *field, json_t *item)
{
    if (field->type == FIELD_IDS)
        return check_id(field->name, item);
    return field->type == FIELD_SEEN_LIST ? check_seen(item)
                                          : check_bytes(field->name, item, ARGUMENT_BYTES_MAX);
}

static char *check_list(const struct field *field, const json_t *list)
{
    int64_t length = (int64_t)json_array_size(list);
    if (!json_is_array(list) || length < field->min)
        return g_strdup_printf("\"%s\" must be an array%s", field->name,
                               field->min ? " that is not empty" : "");
    if (length > field->max)
        return g_strdup_printf("\"%s\" may have at most %" PRId64 " items", field->name,
                               field->max);
    char *fault = NULL;
    for (size_t i = 0; !fault && i < json_array_size(list); i++)
        fault = check_item(field, json_array_get(list, i));
    return fault;
}

static char *check_value(const char *name, const json_t *value)
{
    const struct field *field = fields;
    while (!g_str_equal(field->name, name))
        field++;

    int64_t number = json_integer_value(value);
    switch (field->type) {
    case FIELD_FLAG:
        return json_is_boolean(value) ? NULL
                                      : g_strdup_printf("\"%s\" must be true or false", name);
    case FIELD_NUMBER:
        if (json_is_integer(value) && number >= field->min && number <= field->max)
            return NULL;
        return g_strdup_printf("\"%s\" must be a whole number from %" PRId64 " to %" PRId64, name,
                               field->min, field->max);
    case FIELD_TEXT:
        return json_is_string(value) ? NULL : g_strdup_printf("\"%s\" must be a string", name);
    case FIELD_BYTES:
        return check_bytes(name, value, field->max ? field->max : ARGUMENT_BYTES_MAX);
    case FIELD_IDS:
        return json_is_array(value) ? check_list(field, value) : check_id(name, value);
    default:
        return check_list(field, value);
    }
}

static char *check_fields(const struct request_kind *kind, json_t *request)
{
    size_t needed = 0;
    const char *name;
    json_t *value;
    json_object_foreach(request, name, value)
    {
        if (g_str_equal(name, "command"))
            continue;
        if (has_string(kind->one_of, name))
            needed++;
        else if (!has_string(kind->optional, name))
            return g_strdup_printf("%s takes no field \"%.64s\"", kind->name, name);
        char *fault = check_value(name, value);
        if (fault)
            return fault;
    }
    if (!kind->one_of || needed == 1)
        return NULL;
    g_autofree char *choices = g_strjoinv("\" or \"", (char **)kind->one_of);
    return g_strdup_printf("%s needs %s\"%s\"", kind->name, kind->one_of[1] ? "either " : "",
                           choices);
}

/* A parsed value takes up to a hundred times the memory of its text, so they are counted first. */
static bool has_too_many_values(const GString *line, size_t most)
{
    size_t commas = 0, brackets = 0;
    bool in_string = false;
    for (size_t i = 0; i < line->len; i++) {
        char character = line->str[i];
        if (character == '"') {
            in_string = !in_string;
        } else if (in_string) {
            i += character == '\\';
        } else {
            commas += character == ',';
            brackets += character == '[' || character == '{';
        }
    }
    return MAX(commas, brackets) >= most;
}

static const struct request_kind *kind_of(const struct call *call)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_strcmp0(kinds[i].name, wire_text(call->request, "command")) == 0)
            return &kinds[i];
    return NULL;
}

/* Passes the call if it returns NULL. */
static const struct request_kind *parse(struct call *call)
{
    json_error_t error;
    g_autoptr(GString) line = g_steal_pointer(&call->line);
    int most = call->access == ACCESS_FULL ? REQUEST_MAX_VALUES : USER_REQUEST_MAX_VALUES;
    if (has_too_many_values(line, most)) {
        call_fail(call, WIRE_BAD_REQUEST,
                  "a request may hold at most %d values, and a batch %d commands", most,
                  BATCH_MAX_COMMANDS);
        return NULL;
    }
    call->request = json_loadb(line->str, line->len, JSON_REJECT_DUPLICATES, &error);
    const char *name = wire_text(call->request, "command");
    if (kind_of(call))
        return kind_of(call);

    if (!call->request)
        call_fail(call, WIRE_BAD_REQUEST, "not a line of JSON: %s", error.text);
    else if (!name)
        call_fail(call, WIRE_BAD_REQUEST, "a request is an object with a \"command\"");
    else
        call_fail(call, WIRE_BAD_REQUEST, "unknown command \"%.64s\"", name);
    return NULL;
}

static void answer_for_user(struct call *call)
{
    if (own_request_admit(call))
        kind_of(call)->answer(call);
}

static void continue_with(struct call *call, call_step *step, bool needs_worker, bool is_on_worker)
{
    if (needs_worker == is_on_worker)
        step(call);
    else
        (needs_worker ? call_offload : call_then)(call, step);
}

static void begin(struct call *call, bool is_on_worker)
{
    const struct request_kind *kind = parse(call);
    if (!kind)
        return;
    bool is_whole = call->access == ACCESS_FULL || (call->access == ACCESS_READ && kind->is_public);
    if (!is_whole && !(call->admits_users && own_request_exists(kind->name))) {
        call_fail(call, WIRE_DENIED,
                  "permission denied: only root and the daemon's user may use %s", kind->name);
        return;
    }
    g_autofree char *fault = check_fields(kind, call->request);
    call_step *for_fleet = is_whole && !fault ? fleet_step_for(call) : NULL;
    if (fault)
        call_fail(call, WIRE_BAD_REQUEST, "%s", fault);
    else if (!is_whole)
        continue_with(call, answer_for_user, true, is_on_worker);
    else if (for_fleet)
        continue_with(call, for_fleet, false, is_on_worker);
    else
        continue_with(call, kind->answer, kind->is_slow, is_on_worker);
}

static void begin_on_worker(struct call *call)
{
    begin(call, true);
}

void request_begin(struct call *call)
{
    if (call->line->len > SHORT_LINE_BYTES)
        call_offload(call, begin_on_worker);
    else
        begin(call, false);
}

int64_t request_number_or(const struct call *call, const char *key, int64_t fallback)
{
    int64_t number = wire_number(call->request, key);
    return number ? number : fallback;
}

GArray *request_task(struct call *call)
{
    const char *name = wire_text(call->request, "task");
    GArray *views = engine_tasks(call->daemon->engine, name);
    if (views->len > 0)
        return views;
    g_array_unref(views);
    request_fail_unknown_task(call, name);
    return NULL;
}

void request_fail_unknown_task(struct call *call, const char *name)
{
    call_fail(call, WIRE_NOT_FOUND, "there is no task named \"%.200s\"", name);
}

void request_fail_unknown_run(struct call *call, uint64_t id)
{
    call_fail(call, WIRE_NOT_FOUND, "there is no run %" PRIu64 ", or history no longer has it", id);
}
