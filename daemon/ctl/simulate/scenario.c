#include "ctl/simulate/scenario.h"

#include "engine/rehearsal.h"

#include <fnmatch.h>

#define LONGEST_GUESS USEC_MIN
#define MAIL_DURATION USEC_SEC
enum { GUESSES_PER_PERIOD = 10, CRON_GAPS_SAMPLED = 3 };

struct hand_run {
    usec_t time;
    const struct behaviour *behaviour;
};

/* USEC_NEVER for a task that does not come round again. */
static usec_t shortest_gap(const struct schedule *schedule, usec_t from)
{
    if (schedule->kind != SCHEDULE_CRON)
        return schedule->period ? schedule->period : USEC_NEVER;
    usec_t gap = USEC_NEVER, due = schedule_next(schedule, from);
    for (int i = 0; i < CRON_GAPS_SAMPLED && due != USEC_NEVER; i++) {
        usec_t next = schedule_next(schedule, due);
        gap = MIN(gap, next - due);
        due = next;
    }
    return gap;
}

/* Short enough that the guess alone causes no skip and no timeout. */
static usec_t guess_duration(const struct task_conf *conf, usec_t from)
{
    usec_t guess = shortest_gap(&conf->schedule, from) / GUESSES_PER_PERIOD;
    return MIN(guess, conf->timeout ? MIN(conf->timeout / 2, LONGEST_GUESS) : LONGEST_GUESS);
}

struct scenario *scenario_new(struct config *config, usec_t from, usec_t span)
{
    struct scenario *scenario = g_new(struct scenario, 1);
    *scenario = (struct scenario){
        .config = config,
        .from = from,
        .span = span,
        .behaviours = g_new0(struct behaviour, config_written_tasks(config)),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .hand_runs = g_array_new(FALSE, FALSE, sizeof(struct hand_run)),
    };
    for (size_t i = 0; i < config_written_tasks(config); i++) {
        struct behaviour *behaviour = &scenario->behaviours[i];
        behaviour->conf = config->tasks[i];
        behaviour->duration = guess_duration(behaviour->conf, from);
        if (behaviour->conf->action == ACTION_NONE)
            *behaviour = (struct behaviour){ behaviour->conf, .source = SOURCE_NO_ACTION };
        g_hash_table_insert(scenario->by_name, (char *)behaviour->conf->name, behaviour);
    }
    return scenario;
}

void scenario_free(struct scenario *scenario)
{
    for (size_t i = 0; i < config_written_tasks(scenario->config); i++)
        g_clear_pointer(&scenario->behaviours[i].failing, g_array_unref);
    g_array_unref(scenario->hand_runs);
    g_hash_table_unref(scenario->by_name);
    g_free(scenario->behaviours);
    config_unref(scenario->config);
    g_free(scenario);
}

struct behaviour *scenario_behaviour(const struct scenario *scenario, const char *task)
{
    return task ? g_hash_table_lookup(scenario->by_name, task) : NULL;
}

static void offer_duration(struct behaviour *behaviour, usec_t duration,
                           enum duration_source source)
{
    if (source < behaviour->source)
        return;
    behaviour->duration = duration;
    behaviour->source = source;
}

void scenario_use_history(struct scenario *scenario, GHashTable *typical)
{
    for (size_t i = 0; i < config_written_tasks(scenario->config); i++) {
        const usec_t *duration = g_hash_table_lookup(typical, scenario->behaviours[i].conf->name);
        if (duration)
            offer_duration(&scenario->behaviours[i], *duration, SOURCE_HISTORY);
    }
}

static GPtrArray *behaviours_of(const struct scenario *scenario, const char *tasks)
{
    GPtrArray *behaviours = g_ptr_array_new();
    struct behaviour *named = scenario_behaviour(scenario, tasks);
    if (named)
        g_ptr_array_add(behaviours, named);
    for (size_t i = 0; !named && i < config_written_tasks(scenario->config); i++)
        if (fnmatch(tasks, scenario->behaviours[i].conf->name, 0) == 0)
            g_ptr_array_add(behaviours, &scenario->behaviours[i]);
    return behaviours;
}

bool scenario_set_duration(struct scenario *scenario, const char *tasks, usec_t duration)
{
    g_autoptr(GPtrArray) behaviours = behaviours_of(scenario, tasks);
    enum duration_source source =
        scenario_behaviour(scenario, tasks) ? SOURCE_NAME : SOURCE_PATTERN;
    for (unsigned i = 0; i < behaviours->len; i++)
        offer_duration(behaviours->pdata[i], duration, source);
    return behaviours->len > 0;
}

bool scenario_set_failure(struct scenario *scenario, const char *tasks, uint64_t nth)
{
    g_autoptr(GPtrArray) behaviours = behaviours_of(scenario, tasks);
    for (unsigned i = 0; i < behaviours->len; i++) {
        struct behaviour *behaviour = behaviours->pdata[i];
        behaviour->always_fails |= nth == 0;
        if (!behaviour->failing)
            behaviour->failing = g_array_new(FALSE, FALSE, sizeof nth);
        g_array_append_val(behaviour->failing, nth);
    }
    return behaviours->len > 0;
}

static int by_time(const void *a, const void *b)
{
    const struct hand_run *x = a, *y = b;
    return (x->time > y->time) - (x->time < y->time);
}

bool scenario_add_hand_run(struct scenario *scenario, const char *tasks, usec_t time)
{
    g_autoptr(GPtrArray) behaviours = behaviours_of(scenario, tasks);
    for (unsigned i = 0; i < behaviours->len; i++)
        g_array_append_vals(scenario->hand_runs, &(struct hand_run){ time, behaviours->pdata[i] },
                            1);
    g_array_sort(scenario->hand_runs, by_time);
    return behaviours->len > 0;
}

struct play {
    const struct scenario *scenario;
    const struct callbacks *callbacks;
    struct rehearsal *rehearsal;
    uint64_t *attempts; /* by behaviour */
    unsigned hand_runs_made;
};

static bool fails(const struct behaviour *behaviour, uint64_t attempt)
{
    for (unsigned i = 0; behaviour->failing && i < behaviour->failing->len; i++)
        if (g_array_index(behaviour->failing, uint64_t, i) == attempt)
            return true;
    return behaviour->always_fails;
}

/* No run ends in the instant of its start, or its pool would never be seen to hold it. */
static struct rehearsal_plan plan_attempt(void *context, const struct job *job)
{
    struct play *play = context;
    const struct behaviour *behaviour = scenario_behaviour(play->scenario, job->task->name);
    if (!behaviour)
        return (struct rehearsal_plan){ .duration = MAIL_DURATION };
    if (!job->spec->attempt)
        return (struct rehearsal_plan){ .duration = 1 }; /* an only_if is taken to succeed */
    uint64_t attempt = ++play->attempts[behaviour - play->scenario->behaviours];
    return (struct rehearsal_plan){ MAX(behaviour->duration, 1),
                                    .fails = fails(behaviour, attempt) };
}

static void ignore_answer(G_GNUC_UNUSED void *context,
                          G_GNUC_UNUSED const struct request_result *result)
{
}

/* Returns the time of the next one. */
static usec_t make_hand_runs(struct play *play, usec_t now)
{
    const GArray *runs = play->scenario->hand_runs;
    for (; play->hand_runs_made < runs->len; play->hand_runs_made++) {
        const struct hand_run *run = &g_array_index(runs, struct hand_run, play->hand_runs_made);
        if (run->time > now)
            return run->time;
        engine_run_task(rehearsal_engine(play->rehearsal), run->behaviour->conf->name, NULL,
                        "--run", ignore_answer, NULL);
        rehearsal_run_for(play->rehearsal, 0);
    }
    return USEC_NEVER;
}

static void play_through(struct play *play)
{
    const struct callbacks *callbacks = play->callbacks;
    struct engine *engine = rehearsal_engine(play->rehearsal);
    usec_t now = play->scenario->from, end = now + play->scenario->span;

    /* A new engine waits for the first cron time after its start. Starting it a moment early by
     * the wall clock alone lets a time at `from` count, in one instant with the intervals. */
    engine_start(engine, NULL, NULL);
    rehearsal_step_wall_clock(play->rehearsal, 1);

    while (now < end) {
        rehearsal_run_for(play->rehearsal, now - rehearsal_wall(play->rehearsal));
        usec_t next_by_hand = make_hand_runs(play, now);
        if (!callbacks->settled(callbacks->context, engine, now))
            break;
        usec_t next = usec_add(rehearsal_time_to_next(play->rehearsal), now);
        now = MIN(next, next_by_hand);
    }
    if (callbacks->ended)
        callbacks->ended(callbacks->context, engine);
}

bool scenario_play(const struct scenario *scenario, const struct callbacks *callbacks, char **error)
{
    g_autofree uint64_t *attempts = g_new0(uint64_t, config_written_tasks(scenario->config));
    struct play play = { scenario, callbacks, .attempts = attempts };
    struct rehearsal_options options = { .wall = scenario->from - 1,
                                         .events = event_bus_new(),
                                         .boot = 1,
                                         .records = 1,
                                         .plan = plan_attempt,
                                         .context = &play };
    play.rehearsal = rehearsal_new(&options, scenario->config, error);
    bool ok = play.rehearsal != NULL;
    if (ok) {
        event_bus_add(options.events, callbacks->event, callbacks->context);
        play_through(&play);
        event_bus_remove(options.events, callbacks->event, callbacks->context);
    }
    rehearsal_free(play.rehearsal);
    event_bus_free(options.events);
    return ok;
}
