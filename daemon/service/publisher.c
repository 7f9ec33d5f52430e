#include "cgroup/pool_cgroups.h"
#include "engine/engine.h"
#include "report/metrics.h"
#include "service/helper_thread.h"
#include "service/parts.h"

#define SHORTEST_REST USEC_SEC
#define RECHECK_INTERVAL (5 * USEC_SEC)
#define LEAVING_LIMIT (50 * USEC_MS)

/* The metrics of a huge config take a while to write; they get this fraction of one CPU. */
#define REST_PER_WORK 20

struct publisher {
    const struct service *service;
    struct helper_thread thread;
    atomic_bool wanted; /* somebody reads what it publishes */

    /* The thread's own */
    char *written; /* a digest of the metrics file's path and text */
    bool write_fails;
};

static void on_event(void *context, const struct event *event)
{
    struct publisher *publisher = context;
    bool is_reload = event->kind == EVENT_RELOADED;
    if (is_reload)
        publisher->wanted = true;
    if (event->kind != EVENT_OUTPUT)
        publisher_poke(publisher);
}

static bool core_threads_expire(const struct config *config, const char *pool)
{
    const struct pool_conf *conf = config_find_pool(config, pool);
    return conf && conf->core_timeout;
}

/* No event tells of a run that joins a queue, nor of a thread that expires. */
static bool may_change_quietly(const struct config *config, const GArray *pools)
{
    for (guint i = 0; i < pools->len; i++) {
        const struct pool_view *pool = &g_array_index(pools, struct pool_view, i);
        if (pool->active || pool->paused || pool->size > pool->core ||
            (pool->size && core_threads_expire(config, pool->name)))
            return true;
    }
    return false;
}

static void write_if_changed(struct publisher *publisher, const char *path, const char *text)
{
    g_autofree char *text_digest = g_compute_checksum_for_string(G_CHECKSUM_MD5, text, -1);
    g_autofree char *digest = g_strconcat(text_digest, path, NULL);
    if (!publisher->write_fails && g_strcmp0(digest, publisher->written) == 0)
        return;

    g_autofree char *error = NULL;
    bool fails = !metrics_write_file(path, text, &error);
    if (fails && !publisher->write_fails)
        event_bus_trouble(publisher->service->events, "metrics", "metrics_file is not updated: %s",
                          error);
    if (!fails && publisher->write_fails)
        event_bus_recovery(publisher->service->events, "metrics",
                           "metrics_file %s is updated again", path);
    publisher->write_fails = fails;
    g_free(publisher->written);
    publisher->written = g_steal_pointer(&digest);
}

/* Returns how long the file stays right if no event comes. */
static usec_t publish_metrics(struct publisher *publisher, const struct config *config,
                              const struct status_view *status)
{
    g_autoptr(GArray) pools =
        pool_cgroups_measure(publisher->service->cgroups, engine_pools(publisher->service->engine));
    g_autoptr(GArray) tasks = engine_tasks(publisher->service->engine, NULL);
    g_autoptr(GArray) alerts = engine_alerts(publisher->service->engine, SIZE_MAX);
    g_autofree char *text = metrics_text(status, pools, tasks, alerts);
    write_if_changed(publisher, config->metrics_file, text);
    return publisher->write_fails || may_change_quietly(config, pools) ? RECHECK_INTERVAL
                                                                       : USEC_NEVER;
}

static usec_t publish(struct publisher *publisher)
{
    /* Cleared before the config is read, so that a reload in between sets it again. */
    publisher->wanted = false;
    struct config *config = engine_config(publisher->service->engine);
    if (publisher->service->notifier || config->metrics_file)
        publisher->wanted = true;

    struct status_view status;
    engine_status(publisher->service->engine, &status);
    notify_status(publisher->service->notifier, &status);
    if (!config->metrics_file && publisher->write_fails) {
        publisher->write_fails = false;
        event_bus_recovery(publisher->service->events, "metrics", "there is no metrics_file now");
    }
    usec_t good_for =
        config->metrics_file ? publish_metrics(publisher, config, &status) : USEC_NEVER;
    config_unref(config);
    return good_for;
}

static void *keep_publishing(void *context)
{
    struct publisher *publisher = context;
    for (usec_t good_for = USEC_NEVER; helper_thread_wait(&publisher->thread, good_for);) {
        usec_t began = g_get_monotonic_time();
        good_for = publish(publisher);
        usec_t work = g_get_monotonic_time() - began;
        if (publisher->wanted)
            helper_thread_rest(&publisher->thread, MAX(SHORTEST_REST, work * REST_PER_WORK));
    }
    return NULL;
}

struct publisher *publisher_new(const struct service *service, char **error)
{
    struct publisher *publisher = g_new0(struct publisher, 1);
    publisher->service = service;
    publisher->wanted = true;
    if (!helper_thread_start(&publisher->thread, "publisher", keep_publishing, publisher, error)) {
        g_free(publisher);
        return NULL;
    }
    event_bus_add(service->events, on_event, publisher);
    return publisher;
}

void publisher_poke(struct publisher *publisher)
{
    if (publisher->wanted)
        helper_thread_poke(&publisher->thread);
}

void publisher_leave(struct publisher *publisher)
{
    helper_thread_end(&publisher->thread, LEAVING_LIMIT);
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    event_bus_remove(publisher->service->events, on_event, publisher);
    helper_thread_end(&publisher->thread, USEC_NEVER);
    publish(publisher);
    g_free(publisher->written);
    g_free(publisher);
}
