/* Random calls on a stepped pool, against a plain model of Java's admission rules.
 * After each call every step is taken, so a task in the model is either running or queued. */
#include "fixture.h"

#include <glib.h>

enum { CALLS = 20000, MAX_WORKERS = 6, MAX_QUEUED = 200 };

struct job {
    struct tpool_ticket ticket;
    int priority;
};

static struct job jobs[CALLS];
static struct tpool_step steps[MAX_WORKERS];
static size_t job_count;
static GRand *dice;

static struct {
    struct tpool_settings settings;
    unsigned workers, running;
    uint64_t completed;
    GPtrArray *queue;    /* in the order in which they will run */
    GPtrArray *starting; /* those that the last call should have started */
} model;

static unsigned roll(unsigned sides)
{
    return (unsigned)g_rand_int_range(dice, 0, (int)sides);
}

static bool by_priority(void)
{
    return model.settings.queue == TPOOL_QUEUE_PRIORITY;
}

static bool has_place(void)
{
    enum tpool_queue kind = model.settings.queue;
    return kind == TPOOL_QUEUE_UNBOUNDED ||
           (kind != TPOOL_QUEUE_DIRECT && model.queue->len < model.settings.queue_size);
}

static void enqueue(struct job *job)
{
    unsigned place = model.queue->len;
    while (by_priority() && place &&
           ((struct job *)model.queue->pdata[place - 1])->priority < job->priority)
        place--;
    g_ptr_array_insert(model.queue, (int)place, job);
}

static void start(struct job *job)
{
    model.running++;
    g_ptr_array_add(model.starting, job);
}

static void start_queued(void)
{
    while (model.queue->len && model.running < model.workers)
        start(g_ptr_array_steal_index(model.queue, 0));
}

static int admit(struct job *job)
{
    bool below_core = model.workers < model.settings.core || !model.workers;
    bool idle = model.running < model.workers, below_max = model.workers < model.settings.max;
    if (!below_core && idle) {
        start(job);
    } else if (below_core || (below_max && (model.settings.grow_first || !has_place()))) {
        model.workers++;
        start(job);
    } else if (has_place()) {
        enqueue(job);
    } else {
        return -EAGAIN;
    }
    return 0;
}

static void call_offer(void)
{
    if (model.queue->len == MAX_QUEUED)
        return;
    struct job *job = &jobs[job_count++];
    *job = (struct job){ .priority = (int)roll(4) - 1 };
    struct tpool_task task = { .fn = do_nothing, .arg = job, .priority = job->priority };
    REQUIRE(tpool_offer(pool, &task, &job->ticket) == admit(job));
}

static void call_withdraw(void)
{
    if (!job_count)
        return;
    struct job *job = &jobs[job_count - 1 - roll(MIN(job_count, 12))];
    REQUIRE(tpool_withdraw(pool, job->ticket) == g_ptr_array_remove(model.queue, job));
}

static void call_evict(void)
{
    struct tpool_task task;
    unsigned queued = model.queue->len;
    REQUIRE(tpool_evict(pool, &task) == (queued ? 0 : -ENOENT));
    if (queued)
        REQUIRE(task.arg == g_ptr_array_steal_index(model.queue, by_priority() ? queued - 1 : 0));
}

static void call_finish(void)
{
    if (!model.running)
        return;
    unsigned which = roll(model.running);
    tpool_step_finish(&steps[which], 0);
    steps[which] = steps[--model.running];
    model.completed++;
    if (model.workers > model.settings.max)
        model.workers--;
    start_queued();
}

static void retire_idle_above(unsigned count)
{
    model.workers = MIN(model.workers, MAX(count, model.running));
}

static void call_expire(void)
{
    fake_now += model.settings.keep_alive;
    tpool_step_expire(pool);
    retire_idle_above(model.settings.core);
}

static void call_configure(void)
{
    struct tpool_settings *settings = &model.settings;
    settings->max = 1 + roll(MAX_WORKERS);
    settings->core = roll(settings->max + 1);
    settings->queue_size = 1 + roll(8);
    /* The order of tasks that were queued under different orderings is not specified. */
    enum tpool_queue kind = roll(4);
    if (!model.queue->len || (kind == TPOOL_QUEUE_PRIORITY) == by_priority())
        settings->queue = kind;
    REQUIRE(tpool_configure(pool, settings) == 0);
    tpool_step_expire(pool);

    retire_idle_above(settings->max);
    unsigned limit = settings->grow_first ? settings->max : settings->core;
    model.workers = MAX(model.workers, MIN(limit, model.workers + model.queue->len));
    start_queued();
}

static void compare(void)
{
    struct tpool_stats stats = tpool_get_stats(pool);
    REQUIRE(stats.pool_size == model.workers);
    REQUIRE(stats.active == model.running);
    REQUIRE(stats.queued == model.queue->len);
    REQUIRE(stats.completed == model.completed);

    struct tpool_step step;
    while (tpool_step_take(pool, &step)) {
        REQUIRE(g_ptr_array_remove(model.starting, step.task.arg));
        steps[model.running - 1 - model.starting->len] = step;
    }
    REQUIRE(!model.starting->len);
}

START_TEST(the_pool_agrees_with_the_model)
{
    void (*const calls[])(void) = { call_offer,  call_offer,  call_offer,    call_offer,
                                    call_offer,  call_finish, call_finish,   call_finish,
                                    call_finish, call_evict,  call_withdraw, call_expire };
    struct tpool_config config = sized(1, 3, 2);
    config.settings.grow_first = _i % 2;
    open_pool(config, STEPPED);
    dice = g_rand_new_with_seed(_i);
    job_count = 0;
    memset(&model, 0, sizeof model);
    model.settings = config.settings;
    model.queue = g_ptr_array_new();
    model.starting = g_ptr_array_new();

    for (int i = 0; i < CALLS; i++) {
        (roll(40) ? calls[roll(COUNT(calls))] : call_configure)();
        compare();
    }
    while (model.running) {
        call_finish();
        compare();
    }
    ck_assert_uint_gt(model.completed, CALLS / 10);
    g_ptr_array_unref(model.queue);
    g_ptr_array_unref(model.starting);
    g_rand_free(dice);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/model");
    TCase *tcase = fixture_case(suite, "model");
    tcase_add_loop_test(tcase, the_pool_agrees_with_the_model, 0, 10);
    return suite;
}
