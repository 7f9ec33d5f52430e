#include "service/config_file.h"
#include "service/helper_thread.h"
#include "service/parts.h"

#include <malloc.h>

#define HAS_ERRORS "the config has errors"

struct request {
    reload_done *done;
    void *context;
};

struct reloader {
    struct service *service;
    config_taken *taken;
    struct helper_thread thread;
    pthread_mutex_t lock;
    GArray *waiting[RELOAD_KIND_COUNT]; /* struct request; under lock; NULL when nothing waits */
};

/* Consumes requests, which may be NULL. */
static void answer(GArray *requests, const struct reload_outcome *outcome)
{
    if (!requests)
        return;
    for (guint i = 0; i < requests->len; i++) {
        const struct request *request = &g_array_index(requests, struct request, i);
        request->done(request->context, outcome);
    }
    g_array_unref(requests);
}

static void try_files(const struct service *service, GArray *requests)
{
    const struct options *options = service->options;
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_file_load(options, service->runner, NULL, &diagnostics);
    unsigned own_count = diagnostics->len;
    config = crontabs_add_once(config, options->crontab_path, options->state_dir, diagnostics);
    for (unsigned i = own_count; i < diagnostics->len; i++)
        ((struct diagnostic *)diagnostics->pdata[i])->is_error = false;

    g_autofree char *error = config ? NULL : g_strdup(HAS_ERRORS);
    g_autoptr(GPtrArray) changes =
        config ? engine_reload(service->engine, config, true, &error) : NULL;
    answer(requests, &(struct reload_outcome){ error, diagnostics, changes });
    config_unref(config);
}

/* Returns the changes, or NULL with an error. */
static GPtrArray *give_to_engine(struct reloader *reloader, struct config *config, char **error)
{
    struct service *service = reloader->service;
    GPtrArray *changes = engine_reload(service->engine, config, false, error);
    if (changes) {
        reloader->taken(service, config);
        crontabs_settle(service->crontabs, service->engine);
    } else {
        crontab_set_revert(service->crontabs);
    }
    return changes;
}

static void reload_files(struct reloader *reloader, GArray *requests)
{
    const struct service *service = reloader->service;
    notify_reloading(service->notifier);
    g_autoptr(GPtrArray) diagnostics = NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    struct config *config = config_file_load(service->options, service->runner, text, &diagnostics);
    config_file_report(service->events, diagnostics);
    config = crontabs_load(service->crontabs, config, service->events, diagnostics);

    g_autofree char *error = config ? NULL : g_strdup(HAS_ERRORS);
    g_autoptr(GPtrArray) changes = config ? give_to_engine(reloader, config, &error) : NULL;
    if (changes)
        accepted_config_keep(service->options, text, service->events);
    else
        event_bus_say(service->events, config ? EVENT_CONFIG_ERROR : EVENT_NOTICE,
                      "not reloaded, and the old config runs on: %s", error);
    config_file_alert(service->engine, diagnostics, error);
    notify(service->notifier, "READY=1");
    answer(requests, &(struct reload_outcome){ error, diagnostics, changes });
    config_unref(config);
}

static void follow_zones(struct reloader *reloader)
{
    const struct service *service = reloader->service;
    tzset();
    event_bus_say(service->events, EVENT_NOTICE, "the time zones have changed");
    struct config *config =
        crontabs_load(service->crontabs, accepted_config_read(service->options, service->runner),
                      service->events, NULL);
    g_autofree char *error = NULL;
    G_GNUC_UNUSED g_autoptr(GPtrArray) changes =
        config ? give_to_engine(reloader, config, &error) : NULL;
    if (!config)
        event_bus_say(service->events, EVENT_TROUBLE,
                      "schedules follow the old time zones until a reload");
    config_unref(config);
}

static void *keep_serving(void *context)
{
    struct reloader *reloader = context;
    const struct service *service = reloader->service;
    usec_t patience = USEC_NEVER;
    while (helper_thread_wait(&reloader->thread, patience)) {
        GArray *requests[RELOAD_KIND_COUNT];
        pthread_mutex_lock(&reloader->lock);
        for (int kind = 0; kind < RELOAD_KIND_COUNT; kind++)
            requests[kind] = g_steal_pointer(&reloader->waiting[kind]);
        pthread_mutex_unlock(&reloader->lock);

        if (requests[RELOAD_ZONES])
            follow_zones(reloader);
        if (requests[RELOAD_FILES])
            reload_files(reloader, requests[RELOAD_FILES]);
        if (requests[RELOAD_DRY_RUN])
            try_files(service, requests[RELOAD_DRY_RUN]);
        crontabs_follow(service->crontabs, service->engine, service->events);
        answer(requests[RELOAD_ZONES], &(struct reload_outcome){ 0 });
        answer(requests[RELOAD_CRONTABS], &(struct reload_outcome){ 0 });
        patience = crontab_set_patience(service->crontabs);
        if (requests[RELOAD_FILES] || requests[RELOAD_DRY_RUN])
            malloc_trim(0); /* a parse takes many times the memory of its result */
    }
    return NULL;
}

struct reloader *reloader_new(struct service *service, config_taken *taken, char **error)
{
    struct reloader *reloader = g_new(struct reloader, 1);
    *reloader = (struct reloader){ service, taken, .lock = PTHREAD_MUTEX_INITIALIZER };
    if (!helper_thread_start(&reloader->thread, "reloader", keep_serving, reloader, error))
        g_clear_pointer(&reloader, g_free);
    return reloader;
}

void reloader_request(struct reloader *reloader, enum reload_kind kind, reload_done *done,
                      void *request)
{
    pthread_mutex_lock(&reloader->lock);
    if (!reloader->waiting[kind])
        reloader->waiting[kind] = g_array_new(FALSE, FALSE, sizeof(struct request));
    if (done)
        g_array_append_vals(reloader->waiting[kind], &(struct request){ done, request }, 1);
    pthread_mutex_unlock(&reloader->lock);
    helper_thread_poke(&reloader->thread);
}

void reloader_free(struct reloader *reloader)
{
    if (!reloader)
        return;
    helper_thread_end(&reloader->thread, USEC_NEVER);
    for (int kind = 0; kind < RELOAD_KIND_COUNT; kind++)
        answer(reloader->waiting[kind], &(struct reload_outcome){ .error = RELOAD_TOO_LATE });
    g_free(reloader);
}
