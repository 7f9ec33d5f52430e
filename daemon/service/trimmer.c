#include "service/trimmer.h"

#include "service/helper_thread.h"

#include <malloc.h>

/* Fewer runs than this hold too little to be worth a trim. */
enum { CROWD = 500, FALL_FACTOR = 4 };

/* The log and the store free their copies of a run a little after its end. */
#define SETTLING_TIME (2 * USEC_SEC)

struct trimmer {
    struct engine *engine;
    struct event_bus *events;
    struct helper_thread thread;
    _Atomic uint64_t ended; /* since the last look */
};

static void on_event(void *context, const struct event *event)
{
    struct trimmer *trimmer = context;
    if (event->ends_run && atomic_fetch_add(&trimmer->ended, event_count(event)) == 0)
        helper_thread_poke(&trimmer->thread);
}

static void *keep_trimming(void *context)
{
    struct trimmer *trimmer = context;
    uint64_t peak = 0;
    bool had_crowd = false;
    while (helper_thread_wait(&trimmer->thread, USEC_NEVER) &&
           helper_thread_rest(&trimmer->thread, SETTLING_TIME)) {
        uint64_t ended = atomic_exchange(&trimmer->ended, 0);
        struct status_view status;
        engine_status(trimmer->engine, &status);
        uint64_t left = status.counts.unfinished;

        peak = MAX(peak, left + ended);
        had_crowd |= peak >= CROWD;
        if (!had_crowd || left > peak / FALL_FACTOR)
            continue;
        malloc_trim(0);
        peak = left;

        /* One more look follows, for what had not settled. */
        had_crowd = ended || left >= FALL_FACTOR;
        if (ended)
            helper_thread_poke(&trimmer->thread);
    }
    return NULL;
}

struct trimmer *trimmer_new(struct engine *engine, struct event_bus *events, char **error)
{
    struct trimmer *trimmer = g_new0(struct trimmer, 1);
    trimmer->engine = engine;
    trimmer->events = events;
    if (!helper_thread_start(&trimmer->thread, "trimmer", keep_trimming, trimmer, error)) {
        g_free(trimmer);
        return NULL;
    }
    event_bus_add(events, on_event, trimmer);
    return trimmer;
}

void trimmer_free(struct trimmer *trimmer)
{
    if (!trimmer)
        return;
    event_bus_remove(trimmer->events, on_event, trimmer);
    helper_thread_end(&trimmer->thread, USEC_NEVER);
    g_free(trimmer);
}
