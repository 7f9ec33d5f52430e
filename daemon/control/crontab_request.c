/* What the `crontab` command asks, for a user who may not touch the spool. */
#include "control/request.h"

#include "crontab/spool.h"
#include "supervise/account.h"

static void on_followed(void *request, const struct reload_outcome *outcome)
{
    (void)outcome; /* the file is in place whatever became of this */
    call_succeed(request, NULL);
}

static void follow(struct call *call)
{
    call->daemon->follow_crontabs(call->daemon->context, on_followed, call);
}

static void fail(struct call *call, const char *user, const char *error)
{
    if (error)
        call_fail(call, WIRE_REFUSED, "%s", error);
    else
        call_fail(call, WIRE_NOT_FOUND, "no crontab for %s", user);
}

static void send_text(struct call *call, const char *user)
{
    g_autofree char *error = NULL;
    g_autoptr(GString) text = spool_read(user, &error);
    if (text)
        call_succeed(call,
                     json_pack("{so}", "text", wire_from_bytes(text->str, (gssize)text->len)));
    else
        fail(call, user, error);
}

static bool install(const struct call *call, const char *user, char **error)
{
    size_t length;
    g_autofree char *bytes = wire_to_bytes(json_object_get(call->request, "text"), &length);
    g_autoptr(GString) text = g_string_new_len(bytes, (gssize)length);
    g_autoptr(Crontab) crontab = spool_check(user, call->peer.uid, "crontab", text);
    for (unsigned i = 0; i < crontab->diagnostics->len; i++) {
        const struct diagnostic *diagnostic = crontab->diagnostics->pdata[i];
        if (diagnostic->is_error) {
            *error = g_strdup(diagnostic->text);
            return false;
        }
    }
    return spool_write(user, call->peer.uid, text, error);
}

static void change(struct call *call, const char *user, bool removes)
{
    g_autofree char *error = NULL;
    if (!(removes ? spool_remove(user, &error) : install(call, user, &error))) {
        fail(call, user, error);
        return;
    }
    event_bus_say(call->daemon->events, EVENT_NOTICE, "the crontab of %s was %s by %s", user,
                  removes ? "removed" : "replaced", call->origin);
    call_then(call, follow);
}

void answer_crontab(struct call *call)
{
    bool removes = wire_flag(call->request, "remove");
    bool replaces = json_object_get(call->request, "text");
    g_autofree char *user = account_name_of(call->peer.uid);

    if (!call->daemon->is_cron(call->daemon->context))
        call_fail(call, WIRE_REFUSED,
                  "tpoold runs no crontabs: its config lacks crontabs = true, or another cron is "
                  "running");
    else if (!user || !crontab_is_user_name(user) || !spool_admits(user))
        call_fail(call, WIRE_DENIED, "you are not allowed to use crontab; see crontab(1)");
    else if (removes && replaces)
        call_fail(call, WIRE_BAD_REQUEST, "give \"text\" or \"remove\", not both");
    else if (removes || replaces)
        change(call, user, removes);
    else if (wire_flag(call->request, "wait"))
        call_then(call, follow);
    else
        send_text(call, user);
}
