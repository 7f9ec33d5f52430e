#include "service/crontabs.h"

#include "service/config_file.h"

struct config *crontabs_load(struct crontab_set *set, struct config *base, struct event_bus *events,
                             GPtrArray *diagnostics)
{
    if (!base)
        return NULL;
    g_autoptr(GPtrArray) own = diagnostics_new();
    struct config *config = crontab_set_load(set, base, own);
    config_unref(base);
    config_file_report(events, own);
    for (unsigned i = 0; diagnostics && i < own->len; i++)
        diagnostics_add(diagnostics, false, "%s", ((struct diagnostic *)own->pdata[i])->text);
    return config;
}

static void mail_owner(void *engine, const char *owner, const char *path, const char *errors)
{
    g_autofree char *subject =
        g_strdup_printf("tpoold on %s: errors in %s", g_get_host_name(), path);
    g_autofree char *body =
        g_strconcat("What is listed here is left out. All else runs as usual.\n\n", errors, NULL);
    engine_mail(engine, owner, subject, body);
}

void crontabs_settle(struct crontab_set *set, struct engine *engine)
{
    crontab_set_settle(set, mail_owner, engine);
}

void crontabs_follow(struct crontab_set *set, struct engine *engine, struct event_bus *events)
{
    g_autoptr(GPtrArray) diagnostics = diagnostics_new();
    struct config *config = crontab_set_refresh(set, diagnostics);
    config_file_report(events, diagnostics);

    /* With the same pools, only a daemon that is stopping can refuse it. */
    g_autofree char *error = NULL;
    G_GNUC_UNUSED g_autoptr(GPtrArray) changes =
        config ? engine_reload(engine, config, false, &error) : NULL;
    if (!error)
        crontabs_settle(set, engine);
    config_unref(config);
}
