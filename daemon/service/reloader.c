#include "service/reloader.h"

#include "service/config_file.h"
#include "service/helper_thread.h"

#include <malloc.h>

struct request {
    reload_done *done;
    void *context;
};

struct reloader {
    struct reloader_options options;
    struct helper_thread thread;
    pthread_mutex_t lock;
    GArray *reloads, *dry_runs; /* struct request; under lock; NULL when nothing waits */
};

static GArray *take(struct reloader *reloader, GArray **waiting)
{
    pthread_mutex_lock(&reloader->lock);
    GArray *requests = g_steal_pointer(waiting);
    pthread_mutex_unlock(&reloader->lock);
    return requests;
}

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

static void serve(const struct reloader_options *options, GArray *requests, bool dry_run)
{
    if (!requests)
        return;
    if (!dry_run)
        notify_reloading(options->notifier);

    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_file_load(options->config_path, options->runner, &diagnostics);
    if (!dry_run)
        config_file_report(options->events, diagnostics);

    g_autofree char *error = config ? NULL : g_strdup("the config has errors");
    g_autoptr(GPtrArray) changes =
        config ? engine_reload(options->engine, config, dry_run, &error) : NULL;
    if (!dry_run) {
        if (changes)
            options->taken(options->context, config);
        else
            event_bus_say(options->events, config ? EVENT_CONFIG_ERROR : EVENT_NOTICE,
                          "not reloaded, and the old config runs on: %s", error);
        config_file_alert(options->engine, diagnostics, error);
        notify_ready(options->notifier);
    }
    answer(requests, &(struct reload_outcome){ error, diagnostics, changes });
    config_unref(config);
}

static void *keep_serving(void *context)
{
    struct reloader *reloader = context;
    while (helper_thread_wait(&reloader->thread, USEC_NEVER)) {
        serve(&reloader->options, take(reloader, &reloader->reloads), false);
        serve(&reloader->options, take(reloader, &reloader->dry_runs), true);
        malloc_trim(0); /* a parse takes many times the memory of its result */
    }
    return NULL;
}

struct reloader *reloader_new(const struct reloader_options *options, char **error)
{
    struct reloader *reloader = g_new(struct reloader, 1);
    *reloader = (struct reloader){ .options = *options, .lock = PTHREAD_MUTEX_INITIALIZER };
    if (!helper_thread_start(&reloader->thread, "reloader", keep_serving, reloader, error))
        g_clear_pointer(&reloader, g_free);
    return reloader;
}

void reloader_request(struct reloader *reloader, bool dry_run, reload_done *done, void *request)
{
    GArray **waiting = dry_run ? &reloader->dry_runs : &reloader->reloads;
    pthread_mutex_lock(&reloader->lock);
    if (!*waiting)
        *waiting = g_array_new(FALSE, FALSE, sizeof(struct request));
    if (done)
        g_array_append_vals(*waiting, &(struct request){ done, request }, 1);
    pthread_mutex_unlock(&reloader->lock);
    helper_thread_poke(&reloader->thread);
}

void reloader_free(struct reloader *reloader)
{
    if (!reloader)
        return;
    helper_thread_end(&reloader->thread, USEC_NEVER);
    const struct reload_outcome refusal = { .error = RELOAD_TOO_LATE };
    answer(reloader->reloads, &refusal);
    answer(reloader->dry_runs, &refusal);
    g_free(reloader);
}
