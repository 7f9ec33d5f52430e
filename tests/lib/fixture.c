#include "fixture.h"

#include "words.h"

#include <glib.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct tpool *pool;
struct probe probes[PROBES];
int64_t fake_now;

static bool stepped;
static struct words order, times, noted;
static atomic_bool released[PROBES];

void note(const char *format, ...)
{
    char word[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(word, sizeof word, format, arguments);
    va_end(arguments);
    words_add(&noted, word);
}

const char *notes(void)
{
    return words_snapshot(&noted);
}

const char *start_order(void)
{
    return words_snapshot(&order);
}

const char *start_times_ms(void)
{
    return words_snapshot(&times);
}

static int code_of_run(const struct probe *probe)
{
    return !probe->failing_run || probe->failing_run == probe->runs ? probe->code : 0;
}

static bool is_held(const struct probe *probe)
{
    return probe->held && !released[probe - probes];
}

static void record_start(struct probe *probe)
{
    const char *worker = tpool_worker_name();
    probe->thread = gettid();
    g_strlcpy(probe->worker, worker ? worker : "", sizeof probe->worker);
    words_add_number(&order, probe - probes);
    words_add_number(&times, fake_now / MS);
    probe->runs++;
    /* Not Check's assertion: a test may fork() from here on, and must find no lock held. */
    REQUIRE(!atomic_exchange(&probe->running, true));
}

static int run_probe(void *arg)
{
    struct probe *probe = arg;
    record_start(probe);
    do
        probe->saw_stop = tpool_stop_requested();
    while (!stepped && is_held(probe) && !(probe->heeds_stop && probe->saw_stop) && !usleep(200));
    /* A step runs until it is finished. */
    probe->running = probe->step.worker != NULL;
    tpool_set_result(probe);
    int code = code_of_run(probe);
    return code ? tpool_fail(code, "probe %d failed", (int)(probe - probes)) : 0;
}

static void end_probe(void *arg, const struct tpool_outcome *outcome)
{
    struct probe *probe = arg;
    ck_assert_msg(!probe->running, "the done callback ran before the task returned");
    probe->state = outcome->state;
    probe->ends++;
}

struct tpool_task quick(int id)
{
    return (struct tpool_task){ .fn = run_probe, .arg = &probes[id], .done = end_probe };
}

struct tpool_task held(int id)
{
    probes[id].held = true;
    return quick(id);
}

struct tpool_task stoppable(int id)
{
    probes[id].heeds_stop = true;
    return held(id);
}

struct tpool_task failing(int id, int code)
{
    probes[id].code = code;
    return quick(id);
}

struct tpool_task lasting(int id, int64_t duration)
{
    probes[id].duration = duration;
    return quick(id);
}

struct tpool_task ranked(struct tpool_task task, int priority)
{
    task.priority = priority;
    return task;
}

int id_of(const struct tpool_task *task)
{
    return (int)((struct probe *)task->arg - probes);
}

int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

int increment(void *atomic_int_counter)
{
    ++*(atomic_int *)atomic_int_counter;
    return 0;
}

int meet(void *pthread_barrier)
{
    pthread_barrier_wait(pthread_barrier);
    return 0;
}

int echo(void *result)
{
    tpool_set_result(result);
    return 0;
}

int fail_with_text(void *text)
{
    return text ? tpool_fail(-EIO, "%s", (const char *)text) : -ENOENT;
}

int finish(struct tpool_future *future)
{
    int code = tpool_future_get(future, NULL);
    tpool_future_release(future);
    return code;
}

int run_on_pool(tpool_fn *fn, void *arg)
{
    struct tpool_future *future;
    REQUIRE(tpool_submit(pool, fn, arg, &future) == 0);
    return finish(future);
}

void note_message(const struct tpool_task *task, const struct tpool_outcome *outcome, void *context)
{
    (void)context;
    note("%s%s", task ? "" : "late:", outcome->message);
}

int record_admission(struct probe *probe, int status)
{
    probe->accepted = status == 0;
    return status;
}

int submit(struct tpool_task task)
{
    struct probe *probe = task.arg;
    return record_admission(probe, tpool_submit_task(pool, &task, &probe->future));
}

int execute(struct tpool_task task)
{
    return record_admission(task.arg, tpool_submit_task(pool, &task, NULL));
}

int offer(struct tpool_task task)
{
    struct probe *probe = task.arg;
    return record_admission(probe, tpool_offer(pool, &task, &probe->ticket));
}

int schedule(struct tpool_task task, struct tpool_timing timing)
{
    struct probe *probe = task.arg;
    return record_admission(probe,
                            tpool_schedule(pool, &task, &timing, &probe->timer, &probe->future));
}

bool withdraw(int id)
{
    if (!tpool_withdraw(pool, probes[id].ticket))
        return false;
    probes[id].accepted = false;
    return true;
}

int evict(void)
{
    struct tpool_task task;
    int status = tpool_evict(pool, &task);
    if (status < 0)
        return status;
    probes[id_of(&task)].accepted = false;
    return id_of(&task);
}

void submit_held(int first, int last)
{
    for (int id = first; id <= last; id++)
        assert_ok(submit(held(id)));
}

struct tpool_timing after(int64_t delay)
{
    return (struct tpool_timing){ .delay = delay };
}

struct tpool_timing at_rate(int64_t delay, int64_t period)
{
    return (struct tpool_timing){ .delay = delay, .repeat = TPOOL_FIXED_RATE, .period = period };
}

struct tpool_timing with_delay(int64_t delay, int64_t period)
{
    return (struct tpool_timing){ .delay = delay, .repeat = TPOOL_FIXED_DELAY, .period = period };
}

static bool start_one_step(void)
{
    struct tpool_step step;
    if (!tpool_step_take(pool, &step))
        return false;
    struct probe *probe = step.task.arg;
    probe->step = step;
    probe->ends_at = fake_now + probe->duration;
    ck_assert_int_eq(tpool_step_run(&step), code_of_run(probe));
    g_strlcpy(probe->worker, step.name, sizeof probe->worker);
    return true;
}

/* The unheld step that ends first. */
static struct probe *next_to_end(void)
{
    struct probe *first = NULL;
    for (struct probe *probe = probes; probe < probes + PROBES; probe++)
        if (probe->step.worker && !is_held(probe) && (!first || probe->ends_at < first->ends_at))
            first = probe;
    return first;
}

static bool finish_one_step(void)
{
    struct probe *probe = next_to_end();
    if (!probe || probe->ends_at > fake_now)
        return false;
    struct tpool_step step = probe->step;
    probe->step.worker = NULL;
    probe->running = false;
    tpool_step_finish(&step, code_of_run(probe));
    return true;
}

/* Does all that a stepped pool's workers would do now, and returns when there will be more. */
static int64_t step(void)
{
    while (start_one_step() || finish_one_step())
        continue;
    int64_t next = tpool_step_expire(pool);
    struct probe *probe = next_to_end();
    return probe ? MIN(next, probe->ends_at) : next;
}

void run_until(int64_t time)
{
    for (int64_t next; (next = step()) <= time;)
        fake_now = MAX(fake_now, next);
    fake_now = time;
}

/* Threads get time to reach the state; a stepped pool must be in it after one step(). */
static void expect_text(const char *(*actual)(void), const char *expected)
{
    if (stepped)
        step();
    int64_t deadline = wait_deadline();
    const char *text;
    while (strcmp(text = actual(), expected) != 0 && !stepped && wait_more(deadline))
        continue;
    ck_assert_str_eq(text, expected);
}

static const char *running_ids(void)
{
    static struct words ids;
    *ids.text = '\0';
    for (int id = 0; id < PROBES; id++)
        if (probes[id].running)
            words_add_number(&ids, id);
    return ids.text;
}

void expect_running(const char *ids)
{
    expect_text(running_ids, ids);
}

static struct words describe(struct tpool_stats stats)
{
    struct words words;
    snprintf(words.text, sizeof words.text, "size %u, active %u, queued %zu, completed %llu",
             stats.pool_size, stats.active, stats.queued, (unsigned long long)stats.completed);
    return words;
}

static const char *current_stats(void)
{
    static struct words words;
    struct tpool_stats stats = tpool_get_stats(pool);
    ck_assert_uint_eq(stats.tasks, stats.completed + stats.active + stats.queued);
    words = describe(stats);
    return words.text;
}

void expect_stats(unsigned size, unsigned active, size_t queued, uint64_t completed)
{
    struct words expected = describe((struct tpool_stats){
        .pool_size = size, .active = active, .queued = queued, .completed = completed });
    expect_text(current_stats, expected.text);
}

void expect_end(int id, enum tpool_state state)
{
    if (stepped)
        step();
    else
        WAIT_UNTIL(probes[id].ends);
    ck_assert_msg(probes[id].ends == 1, "probe %d ended %d times", id, probes[id].ends);
    ck_assert_int_eq(probes[id].state, state);
}

const char *ended_as(enum tpool_state state)
{
    static struct words ids;
    *ids.text = '\0';
    for (int id = 0; id < PROBES; id++)
        if (probes[id].ends && probes[id].state == state)
            words_add_number(&ids, id);
    return ids.text;
}

struct tpool_outcome outcome_of(int id)
{
    struct tpool_outcome outcome;
    assert_ok(tpool_future_wait(probes[id].future, stepped ? 0 : TPOOL_FOREVER, &outcome));
    return outcome;
}

void complete(int id)
{
    released[id] = true;
    if (stepped)
        step();
    WAIT_UNTIL(probes[id].ends);
}

void drain(void)
{
    tpool_shutdown(pool);
    for (int id = 0; id < PROBES; id++)
        released[id] = true;
    if (stepped)
        run_until(fake_now + HOUR);
    assert_ok(tpool_await(pool, stepped ? 0 : TPOOL_FOREVER));
}

static int64_t read_fake_clock(void *context)
{
    (void)context;
    return fake_now;
}

struct tpool_config sized(unsigned core, unsigned max, size_t queue_size)
{
    struct tpool_config config = tpool_fixed(max);
    config.settings.core = core;
    config.settings.keep_alive = HOUR;
    config.settings.queue = queue_size ? TPOOL_QUEUE_BOUNDED : TPOOL_QUEUE_DIRECT;
    config.settings.queue_size = queue_size;
    config.threads.name = "p";
    return config;
}

void open_pool(struct tpool_config config, enum mode mode)
{
    stepped = config.stepped = mode == STEPPED;
    config.clock = stepped ? read_fake_clock : NULL;
    assert_ok(tpool_create(&config, &pool));
}

static void set_up(void)
{
    memset(probes, 0, sizeof probes);
    memset(released, 0, sizeof released);
    *order.text = *times.text = *noted.text = '\0';
    fake_now = 0;
    pool = NULL;
}

static void tear_down(void)
{
    if (pool)
        drain();
    assert_ok(tpool_destroy(pool));
    for (int id = 0; id < PROBES; id++) {
        struct probe *probe = &probes[id];
        ck_assert_msg(probe->ends == probe->accepted, "probe %d was %s, and ended %d times", id,
                      probe->accepted ? "accepted" : "not accepted", probe->ends);
        ck_assert_msg(probe->accepted || !probe->runs, "probe %d ran unaccepted", id);
        if (probe->accepted && probe->future)
            ck_assert_int_eq(tpool_future_state(probe->future), probe->state);
        tpool_future_release(probe->future);
    }
}

TCase *fixture_case(Suite *suite, const char *name)
{
    TCase *tcase = tcase_create(name);
    tcase_add_checked_fixture(tcase, set_up, tear_down);
    suite_add_tcase(suite, tcase);
    return tcase;
}
