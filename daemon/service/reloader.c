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
    GArray *reloads, *dry_runs, *follows; /* struct request; under lock; NULL when nothing waits */
    atomic_bool zones_have_changed;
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

static struct config *add_crontabs_for_now(const struct reloader_options *options,
                                           struct config *base, GPtrArray *diagnostics)
{
    unsigned first = diagnostics->len;
    struct config *config = crontabs_add_once(base, options->command_line->crontab_path,
                                              options->command_line->state_dir, diagnostics);
    for (unsigned i = first; i < diagnostics->len; i++)
        ((struct diagnostic *)diagnostics->pdata[i])->is_error = false;
    return config;
}

static void serve(const struct reloader_options *options, GArray *requests, bool dry_run)
{
    if (!requests)
        return;
    if (!dry_run)
        notify_reloading(options->notifier);

    g_autoptr(GPtrArray) diagnostics = NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    struct config *config =
        config_file_load(options->command_line, options->runner, text, &diagnostics);
    if (!dry_run)
        config_file_report(options->events, diagnostics);
    config = dry_run ? add_crontabs_for_now(options, config, diagnostics)
                     : crontabs_load(options->crontabs, config, options->events, diagnostics);

    g_autofree char *error = config ? NULL : g_strdup("the config has errors");
    g_autoptr(GPtrArray) changes =
        config ? engine_reload(options->engine, config, dry_run, &error) : NULL;
    if (!dry_run) {
        if (changes)
            options->taken(options->context, config);
        else
            event_bus_say(options->events, config ? EVENT_CONFIG_ERROR : EVENT_NOTICE,
                          "not reloaded, and the old config runs on: %s", error);
        if (changes)
            accepted_config_keep(options->command_line, text, options->events);
        config_file_alert(options->engine, diagnostics, error);
        if (changes)
            crontabs_settle(options->crontabs, options->engine);
        else if (config)
            crontab_set_revert(options->crontabs);
        notify_ready(options->notifier);
    }
    answer(requests, &(struct reload_outcome){ error, diagnostics, changes });
    config_unref(config);
}

static void follow_zones(const struct reloader_options *options)
{
    tzset();
    event_bus_say(options->events, EVENT_NOTICE, "the time zones have changed");
    struct config *config = crontabs_load(
        options->crontabs, accepted_config_read(options->command_line, options->runner),
        options->events, NULL);
    g_autofree char *error = NULL;
    g_autoptr(GPtrArray) changes =
        config ? engine_reload(options->engine, config, false, &error) : NULL;
    if (changes) {
        options->taken(options->context, config);
        crontabs_settle(options->crontabs, options->engine);
    } else if (config) {
        crontab_set_revert(options->crontabs);
    } else {
        event_bus_say(options->events, EVENT_TROUBLE,
                      "schedules follow the old time zones until a reload");
    }
    config_unref(config);
}

static void *keep_serving(void *context)
{
    struct reloader *reloader = context;
    const struct reloader_options *options = &reloader->options;
    usec_t patience = USEC_NEVER;
    while (helper_thread_wait(&reloader->thread, patience)) {
        GArray *follows = take(reloader, &reloader->follows);
        GArray *reloads = take(reloader, &reloader->reloads);
        GArray *dry_runs = take(reloader, &reloader->dry_runs);
        bool has_parsed = reloads || dry_runs;
        if (atomic_exchange(&reloader->zones_have_changed, false))
            follow_zones(options);
        serve(options, reloads, false);
        serve(options, dry_runs, true);
        crontabs_follow(options->crontabs, options->engine, options->events);
        answer(follows, &(struct reload_outcome){ 0 });
        patience = crontab_set_patience(options->crontabs);
        if (has_parsed)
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

static void enqueue(struct reloader *reloader, GArray **waiting, reload_done *done, void *request)
{
    pthread_mutex_lock(&reloader->lock);
    if (!*waiting)
        *waiting = g_array_new(FALSE, FALSE, sizeof(struct request));
    if (done)
        g_array_append_vals(*waiting, &(struct request){ done, request }, 1);
    pthread_mutex_unlock(&reloader->lock);
    helper_thread_poke(&reloader->thread);
}

void reloader_request(struct reloader *reloader, bool dry_run, reload_done *done, void *request)
{
    enqueue(reloader, dry_run ? &reloader->dry_runs : &reloader->reloads, done, request);
}

void reloader_follow(struct reloader *reloader, reload_done *done, void *request)
{
    enqueue(reloader, &reloader->follows, done, request);
}

void reloader_follow_zones(struct reloader *reloader)
{
    reloader->zones_have_changed = true;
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
    answer(reloader->follows, &refusal);
    g_free(reloader);
}
