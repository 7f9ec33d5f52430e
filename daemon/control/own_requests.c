/* What a user without full access may ask. A new command or field is denied until it is added. */
#include "base/text.h"
#include "control/request.h"

/* Each change costs a write to the disk, and perhaps a row of history. */
#define CHANGE_INTERVAL (200 * USEC_MS)
enum { CHANGES_AT_ONCE = 200 };

/* Each answer heeds call->own. */
static const struct own_request {
    const char *command;
    const char *const *fields;
    bool is_change;
} allowed[] = {
    { "status", .fields = NULL },
    { "pools", .fields = NULL },
    { "metrics", .fields = NULL },
    { "alerts", .fields = STRING_LIST("limit") },
    { "tasks", .fields = STRING_LIST("detail", "order", "match", "limit") },
    { "runs", .fields = STRING_LIST("limit") },
    { "show", .fields = STRING_LIST("task", "run") },
    { "next", .fields = STRING_LIST("task", "count", "from", "zone") },
    { "history", .fields = STRING_LIST("task", "run", "failed", "since_usec", "limit") },
    { "logs", .fields = STRING_LIST("run", "task", "follow", "lines", "bytes", "stream", "binary",
                                    "since_usec", "seen") },
    { "wait", .fields = STRING_LIST("run", "output", "binary", "pace", "since_usec", "seen") },
    { "run", STRING_LIST("task", "wait", "output", "binary"), .is_change = true },
    { "cancel", STRING_LIST("run", "task"), .is_change = true },
    { "pause", STRING_LIST("task", "until_usec"), .is_change = true },
    { "resume", STRING_LIST("task"), .is_change = true },
    { "crontab", STRING_LIST("text", "remove"), .is_change = true },
};

static const struct own_request *find(const char *command)
{
    for (size_t i = 0; i < G_N_ELEMENTS(allowed); i++)
        if (g_str_equal(allowed[i].command, command))
            return &allowed[i];
    return NULL;
}

bool own_request_exists(const char *command)
{
    return find(command);
}

/* Each of these passes the call if it returns false. */

static bool has_allowed_fields(struct call *call, const struct own_request *kind)
{
    const char *name;
    json_t *value;
    json_object_foreach(call->request, name, value)
    {
        if (g_str_equal(name, "command") || has_string(kind->fields, name))
            continue;
        call_fail(call, WIRE_DENIED, "permission denied: only root may give %s \"%s\"",
                  kind->command, name);
        return false;
    }
    return true;
}

/* Each change moves the user's time on, and it may be only so far ahead of the clock. */
static bool is_within_allowance(struct call *call)
{
    struct calls *calls = call->calls;
    usec_t now = g_get_monotonic_time();
    pthread_mutex_lock(&calls->lock);
    usec_t *time = &call->load->changes_until;
    bool is_allowed = *time < now + CHANGES_AT_ONCE * CHANGE_INTERVAL;
    if (is_allowed)
        *time = MAX(*time, now) + CHANGE_INTERVAL;
    pthread_mutex_unlock(&calls->lock);

    if (!is_allowed)
        call_fail(call, WIRE_BUSY, "you have asked for too many changes; try again in a moment");
    return is_allowed;
}

/* Another's task gets the same answer as one that does not exist. A job of the user's crontab may
 * go without the start of its name. */
static bool names_own_task(struct call *call)
{
    const char *name = wire_text(call->request, "task");
    if (!name || own_tasks_have(call->own, name))
        return true;
    g_autofree char *whole = call->own->user ? g_strjoin("/", call->own->user, name, NULL) : NULL;
    if (!own_tasks_have(call->own, whole)) {
        request_fail_unknown_task(call, name);
        return false;
    }
    wire_set_text(call->request, "task", whole);
    return true;
}

static char *task_of_run(const struct call *call, uint64_t id)
{
    char *name = engine_task_of_run(call->daemon->engine, id);
    if (name)
        return name;
    g_autofree char *error = NULL;
    g_autoptr(GPtrArray) events = history_list(
        call->daemon->database, &(struct history_query){ .id = id, .limit = 1 }, &error);
    return events && events->len ? g_strdup(((struct event *)events->pdata[0])->task) : NULL;
}

static bool names_own_run(struct call *call)
{
    uint64_t id = wire_number(call->request, "run");
    g_autofree char *task = id ? task_of_run(call, id) : NULL;
    if (!id || (!is_fleet_id(id) && own_tasks_cover(call->own, task, id, 0)))
        return true;
    request_fail_unknown_run(call, id);
    return false;
}

bool own_request_admit(struct call *call)
{
    const struct own_request *kind = find(wire_text(call->request, "command"));
    if (!has_allowed_fields(call, kind) || (kind->is_change && !is_within_allowance(call)))
        return false;

    call->own = own_tasks_new(call->daemon->engine, &call->peer);
    call->origin = call->own->user
                       ? peer_describe(&call->peer, call->own->user)
                       : g_strdup_printf("user %u, pid %d", call->peer.uid, call->peer.pid);
    return names_own_task(call) && names_own_run(call);
}
