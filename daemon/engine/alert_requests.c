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

GArray *engine_alerts_named(struct engine *engine, const char *const *names)
{
    GArray *views = g_array_new(FALSE, FALSE, sizeof(struct alert_record));
    g_array_set_clear_func(views, alert_record_clear);
    engine_lock(engine);
    for (size_t i = 0; names[i]; i++) {
        const struct alert *alert = g_hash_table_lookup(engine->alerts.by_name, names[i]);
        if (alert && alert_is_wrong(&alert->record)) {
            struct alert_record view = alert_record_copy(&alert->record);
            g_array_append_val(views, view);
        }
        if (i % PAGE == PAGE - 1)
            let_others_in(engine);
    }
    engine_unlock(engine);
    return views;
}

/* Only the names are copied in one go, so that a long list delays no run. */
GArray *engine_alerts(struct engine *engine, size_t limit)
{
    g_autoptr(GStringChunk) text = g_string_chunk_new(4096);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    engine_lock(engine);
    for (GList *link = engine->alerts.wrong.head; link && names->len < limit; link = link->next)
        g_ptr_array_add(names,
                        g_string_chunk_insert(text, ((struct alert *)link->data)->record.name));
    engine_unlock(engine);
    g_ptr_array_add(names, NULL);
    return engine_alerts_named(engine, (const char *const *)names->pdata);
}
