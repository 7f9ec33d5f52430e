#include "ctl/simulate/remedy.h"

#include "config/bounds.h"

#include <tpool.h>

/* Trying each smaller value stops after this many events, which take about a second. */
enum { EXHAUSTIVE_EVENTS = 2000000 };

struct search {
    struct scenario *scenario;
    size_t pool;
    enum setting setting;
    uint64_t work;
};

struct trial {
    struct search *search;
    bool rejects;
    unsigned peak; /* of what the setting limits */
    usec_t longest_wait;
};

static void on_event(void *context, const struct event *event)
{
    struct trial *trial = context;
    struct search *search = trial->search;
    search->work++;
    if (g_strcmp0(event->pool, search->scenario->config->pools[search->pool].name) != 0)
        return;
    trial->rejects |= event->kind == EVENT_REJECTED;
    trial->longest_wait = MAX(trial->longest_wait, event->late);
}

static bool goes_on(void *context, G_GNUC_UNUSED struct engine *engine, G_GNUC_UNUSED usec_t now)
{
    return !((struct trial *)context)->rejects;
}

static bool measure(void *context, struct engine *engine, usec_t now)
{
    struct trial *trial = context;
    struct load_view load = engine_pool_load(engine, trial->search->pool);
    uint64_t used = trial->search->setting == SETTING_THREADS ? load.active : load.queued;
    trial->peak = MAX(trial->peak, used);
    return goes_on(trial, engine, now);
}

/* Does what writing remedy_keys() into the config would. */
static void change_pool(struct pool_conf *pool, enum setting setting, unsigned value)
{
    if (setting == SETTING_QUEUE) {
        pool->queue = pool->queue == QUEUE_DIRECT ? QUEUE_BOUNDED : pool->queue;
        pool->queue_size = value;
    } else {
        pool->max = value;
    }
}

/* A core that is not written follows max, so it has to be named. */
char *remedy_keys(const struct pool_conf *pool, enum setting setting, unsigned value)
{
    if (setting == SETTING_QUEUE)
        return g_strdup_printf("%squeue_size = %u;",
                               pool->queue == QUEUE_DIRECT ? "queue = \"bounded\"; " : "", value);
    if (pool->on_reject == REJECT_GROW && pool->grow_limit < value)
        return g_strdup_printf("core = %u; max = %u; grow_limit = %u;", pool->core, value, value);
    return g_strdup_printf("core = %u; max = %u;", pool->core, value);
}

static struct trial try_value(struct search *search, unsigned value, bool measures)
{
    struct pool_conf *pool = &search->scenario->config->pools[search->pool], original = *pool;
    struct trial trial = { .search = search };
    struct callbacks callbacks = { on_event, measures ? measure : goes_on, .context = &trial };
    g_autofree char *error = NULL;

    change_pool(pool, search->setting, value);
    if (!scenario_play(search->scenario, &callbacks, &error))
        g_error("%s", error); /* the config has played before, so memory has run out */
    *pool = original;
    search->work += config_written_tasks(search->scenario->config);
    return trial;
}

static bool improves(struct search *search, unsigned value, struct remedy *remedy)
{
    struct trial trial = try_value(search, value, false);
    if (!trial.rejects)
        *remedy = (struct remedy){ value, .longest_wait = trial.longest_wait };
    return !trial.rejects;
}

/* `rejecting` is a value that is known to reject. */
static void bisect(struct search *search, unsigned rejecting, struct remedy *remedy)
{
    /* What the pool used when it had no limit is most often just what it needs. */
    for (unsigned value = remedy->value - 1; value > rejecting;
         value = rejecting + (remedy->value - rejecting) / 2)
        if (!improves(search, value, remedy))
            rejecting = value;
}

/* A trial ends at its first rejection, so values that are far too small cost little. */
static void try_all_below(struct search *search, unsigned rejecting, struct remedy *remedy)
{
    search->work = 0;
    for (unsigned value = rejecting + 1; value + 1 < remedy->value; value++) {
        if (search->work > EXHAUSTIVE_EVENTS)
            return;
        improves(search, value, remedy);
    }
    remedy->is_smallest = true;
}

struct remedy remedy_find(struct scenario *scenario, size_t pool, enum setting setting)
{
    const struct pool_conf *conf = &scenario->config->pools[pool];
    struct search search = { scenario, pool, setting, 0 };
    unsigned present = setting == SETTING_THREADS ? conf->max : conf->queue_size;
    unsigned ceiling = setting == SETTING_THREADS ? TPOOL_MAX_THREADS : QUEUE_SIZE_MAX;

    struct trial unlimited = try_value(&search, ceiling, true);
    if (unlimited.rejects)
        return (struct remedy){ 0 };

    /* Load that comes and goes within one instant is not in the peak. */
    struct remedy remedy = { ceiling, .longest_wait = unlimited.longest_wait };
    for (unsigned value = MAX(unlimited.peak, present + 1); value < remedy.value; value *= 2)
        improves(&search, value, &remedy);
    bisect(&search, present, &remedy);
    try_all_below(&search, present, &remedy);
    return remedy;
}
