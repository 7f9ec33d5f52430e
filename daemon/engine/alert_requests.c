/* What the rest of the daemon, and its clients, ask about alerts and mail. */
#include "engine/advance.h"
#include "engine/alerts.h"
#include "engine/sending.h"
#include "engine/telling.h"
#include "engine/timers.h"
#include "report/format.h"
#include "report/mail.h"

/* Returns false once it is too late to store anything. The lock is held either way. */
static bool enter(struct engine *engine)
{
    engine_lock(engine);
    return engine->phase != PHASE_STOPPED;
}

static void leave(struct engine *engine)
{
    engine_advance(engine);
    engine_unlock(engine);
}

void engine_alert(struct engine *engine, const char *name, enum alert_reason reason,
                  const char *text)
{
    if (!text) {
        engine_end_alert(engine, name, "it is in order again");
        return;
    }
    if (enter(engine))
        alert_raise(engine, name, NULL, reason, text_printable(text, -1), &(struct event){ 0 });
    leave(engine);
}

bool engine_end_alert(struct engine *engine, const char *name, const char *how)
{
    bool has_ended = enter(engine) && alert_end(engine, name, USEC_NEVER, how);
    leave(engine);
    return has_ended;
}

void engine_mail(struct engine *engine, const char *to, const char *subject, const char *body)
{
    g_autoptr(GBytes) message = mail_compose_text((const char *[]){ to, NULL }, subject, body);
    if (enter(engine))
        sending_start(engine->mail, &(struct event){ .origin = "the daemon" }, message);
    leave(engine);
}

GArray *engine_test_alerts(struct engine *engine, const char *origin)
{
    GArray *tests =
        enter(engine) && engine->phase == PHASE_RUNNING ? tell_test(engine, origin) : NULL;
    leave(engine);
    return tests;
}

GArray *engine_alerts(struct engine *engine, size_t limit)
{
    GArray *views = g_array_new(FALSE, FALSE, sizeof(struct alert_record));
    g_array_set_clear_func(views, alert_record_clear);
    engine_lock(engine);
    for (GList *link = engine->alerts.wrong.head; link && views->len < limit; link = link->next) {
        struct alert_record view = alert_record_copy(&((struct alert *)link->data)->record);
        g_array_append_val(views, view);
    }
    engine_unlock(engine);
    return views;
}
