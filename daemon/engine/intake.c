#include "engine/intake.h"

#include "engine/conditions.h"
#include "engine/ending.h"
#include "engine/fleet_flows.h"
#include "engine/fleet_runs.h"
#include "engine/place.h"
#include "engine/pool.h"
#include "engine/run.h"
#include "engine/timers.h"

/* Short runs would spend their time waiting for the database. So while they keep ending, a pool
 * also takes those that are likely to start in this time. If they do not, it gives them back. */
#define TAKE_AHEAD (100 * USEC_MS)
enum { TAKE_AHEAD_MOST = 256 };

static bool takes_runs(const struct pool *pool)
{
    return pool->conf->scope == SCOPE_FLEET && !pool->record.paused && !pool->draining &&
           pool->engine->phase == PHASE_RUNNING;
}

bool intake_give_back(struct run *run)
{
    if (!is_fleet_id(run->spec.id))
        return false;
    run_skip(run, "elsewhere", "given back to the fleet's queue", 0);
    return true;
}

static void give_back_waiting(GQueue *waiting)
{
    for (GList *link = waiting->head, *next; link; link = next) {
        struct run *run = link->data;
        next = link->next;
        if (is_fleet_id(run->spec.id) && (run->state == RUN_BLOCKED || place_withdraw(run)))
            intake_give_back(run);
    }
}

static void on_intake_timer(void *arg)
{
    struct engine *engine = arg;
    engine->intake_timer = 0;
    for (unsigned i = 0; i < engine->pools->len; i++) {
        struct pool *pool = engine->pools->pdata[i];
        if (!pool_is_flowing(pool)) {
            give_back_waiting(&pool->blocked);
            give_back_waiting(&pool->displaceable);
        }
        intake_update(pool);
    }
}

static size_t room_in(const struct pool *pool, size_t occupied)
{
    /* A run that was taken ahead would count against fleet_max, and keep other hosts idle. */
    size_t max = pool->settings.max;
    size_t ahead = pool_is_flowing(pool) && !pool->conf->fleet_max
                       ? MIN(TAKE_AHEAD / pool->intake.duration * max, TAKE_AHEAD_MOST)
                       : 0;
    return occupied < max + ahead / 3 ? max + ahead - occupied : 0;
}

void intake_update(struct pool *pool)
{
    struct engine *engine = pool->engine;
    struct intake *intake = &pool->intake;
    struct fleet *fleet = engine->options.fleet;
    if (!fleet || (pool->conf->scope != SCOPE_FLEET && !intake->wanted))
        return;

    struct tpool_stats stats = tpool_get_stats(pool->places);
    size_t waiting = stats.queued + pool->blocked.length;
    unsigned wanted = takes_runs(pool) ? room_in(pool, stats.active + waiting) : 0;
    if (wanted != intake->wanted || pool->conf->fleet_max != intake->fleet_max) {
        intake->wanted = wanted;
        intake->fleet_max = pool->conf->fleet_max;
        fleet->want(fleet, pool->name, wanted, intake->fleet_max);
    }
    bool is_ahead = pool->displaceable.length || pool->blocked.length || pool_is_flowing(pool);
    if (is_ahead && !engine->intake_timer)
        timer_set(engine, &engine->intake_timer, engine->now + FLOWING_TIME, on_intake_timer,
                  engine);
}

/* It outlasts a reload that makes the pool a host's own, for the runs that were taken before. */
static void follow_user(struct pool *pool)
{
    struct task_conf **conf = &pool->intake.conf;
    if (*conf && g_str_equal((*conf)->user, pool->conf->user))
        return;
    task_conf_unref(*conf);
    *conf = task_conf_new(TASK_SUBMITTED, pool->name, (const char *[]){ "false", NULL });
    (*conf)->user = g_intern_string(pool->conf->user);
}

/* Nothing of a step comes from the database but its name, due time and parameters. */
static bool take_step_settings(struct run *run, const struct pool *pool)
{
    struct submission *submission = run->spec.submission;
    struct task_conf *conf = fleet_step_conf(pool, submission->name);
    if (!conf) {
        run_finish_unstarted(run, RESULT_FAILED, "this host's config has no such step in the pool");
        return false;
    }
    run->step_conf = task_conf_ref(conf);
    g_clear_pointer(&run->spec.argv, g_strfreev);
    g_free(submission->directory);
    submission->directory = g_strdup(conf->directory);
    submission->umask = conf->umask;
    submission->timeout = conf->timeout;
    return true;
}

void intake_accept(struct engine *engine, struct taken_run *taken)
{
    const char *name = taken->spec.submission->pool;
    struct pool *pool = name ? pool_find(engine, name) : NULL;
    if (!pool || !takes_runs(pool) || run_find(engine, taken->spec.id)) {
        engine->options.fleet->release(engine->options.fleet, taken->lease.id, RESULT_NONE);
        run_spec_clear(&taken->spec);
        if (pool)
            intake_update(pool);
        return;
    }
    follow_user(pool);
    struct run *run = run_new(engine->submitted, &taken->spec);
    run->lease = taken->lease;
    run->waits_for_room = true;
    if (!taken->is_step || take_step_settings(run, pool))
        run_proceed(run);
}
