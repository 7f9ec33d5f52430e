/* Passes plain data between threads in every way that the library orders, for a sanitizer to watch.
 * Usage: handoffs [race|released|released-early], each of which adds that one mistake. */
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <tpool.h>

enum { ROUNDS = 300, ITEMS = 64 };

static struct tpool *pool;
static struct tpool_group *group;
static int data[ITEMS];

static void need(bool ok)
{
    if (!ok)
        abort();
}

static int bump(void *item)
{
    ++*(int *)item;
    return 0;
}

static int bump_and_fail(void *item)
{
    return tpool_fail(-1, "at %d", ++*(int *)item);
}

static int bump_range(size_t begin, size_t end, void *unused)
{
    for (size_t i = begin; i < end; i++)
        data[i]++;
    return unused != NULL;
}

static int bump_all(void *unused)
{
    return bump_range(0, ITEMS, unused);
}

static int fork_each(void *unused)
{
    struct tpool_subtask forks[ITEMS];
    bump_all(unused);
    for (int i = 0; i < ITEMS; i++)
        tpool_fork(&forks[i], bump, &data[i]);
    tpool_sleep(1);
    for (int i = 0; i < ITEMS; i++)
        tpool_join(&forks[i]);
    return bump_all(unused);
}

static int spawn_each(void *spawns)
{
    bump_all(NULL);
    for (int i = 0; i < ITEMS; i++)
        need((spawns ? tpool_spawn(group, bump, &data[i]) : tpool_execute(pool, bump, &data[i])) ==
             0);
    return 0;
}

static void finish(struct tpool_future *future, int code)
{
    need(tpool_future_get(future, NULL) == code);
    tpool_future_release(future);
    bump_all(NULL);
}

static void through_futures(struct tpool_completions *completions)
{
    struct tpool_future *parts[2], *both, *last;
    struct tpool_task all = { .fn = bump_all };
    need(tpool_submit(pool, fork_each, NULL, &last) == 0);
    finish(last, 0);
    need(tpool_submit(pool, bump, &data[0], &parts[0]) == 0 &&
         tpool_submit(pool, bump_and_fail, &data[1], &parts[1]) == 0 &&
         tpool_all_of(pool, parts, 2, &both) == 0 && tpool_after(pool, both, &all, &last) == 0 &&
         tpool_completions_add(completions, last, NULL) == 0);
    tpool_future_release(parts[0]);
    tpool_future_release(parts[1]);
    tpool_future_release(both);
    need(tpool_wait_fd(tpool_completions_fd(completions), POLLIN, TPOOL_FOREVER) == POLLIN);
    finish(tpool_completions_take(completions, NULL), 0);
}

static void through_the_rest(struct tpool_serial *serial, int64_t timeout)
{
    struct tpool_task all = { .fn = bump_all };
    struct tpool_future *last;
    tpool_timer timer;
    need(tpool_serial_submit(serial, &all, NULL) == 0 &&
         tpool_serial_submit(serial, &all, &last) == 0);
    finish(last, 0);
    need(tpool_parallel_for(pool, 0, ITEMS, 1, bump_range, NULL) == 0 && bump_all(NULL) == 0);
    need(tpool_spawn(group, spawn_each, group) == 0 && tpool_group_wait(group, timeout) == 0);
    need(tpool_execute(pool, spawn_each, NULL) == 0 && tpool_wait_idle(pool, TPOOL_FOREVER) == 0);
    need(tpool_schedule(pool, &all, &(struct tpool_timing){ .delay = 1 }, &timer, NULL) == 0 &&
         tpool_timer_wait(pool, timer, TPOOL_FOREVER) == 0 && bump_all(NULL) == 0);
}

/* A relaxed flag orders nothing. */
static atomic_bool flag;

static int bump_then_raise_flag(void *item)
{
    bump(item);
    atomic_store_explicit(&flag, true, memory_order_relaxed);
    return tpool_sleep(TPOOL_FOREVER);
}

static void make_mistake(const char *mistake)
{
    struct tpool_future *future;
    need(tpool_submit(pool, bump_then_raise_flag, data, &future) == 0);
    while (!atomic_load_explicit(&flag, memory_order_relaxed))
        tpool_sleep(TPOOL_MSEC);
    if (strcmp(mistake, "race") == 0)
        bump(data);
    if (strcmp(mistake, "released-early") != 0)
        need(tpool_future_cancel(future, true) && tpool_future_settle(future, TPOOL_FOREVER) == 0);
    tpool_future_release(future);
    if (strcmp(mistake, "race") != 0)
        tpool_future_state(future);
    tpool_shutdown_now(pool, NULL, NULL);
}

int main(int argc, char **argv)
{
    struct tpool_config config = tpool_work_stealing(3);
    struct tpool_completions *completions;
    struct tpool_serial *serial;
    need(tpool_create(&config, &pool) == 0 && tpool_group_create(pool, &group) == 0 &&
         tpool_completions_create(&completions) == 0 && tpool_serial_create(pool, 0, &serial) == 0);
    for (int round = 0; argc == 1 && round < ROUNDS; round++) {
        through_futures(completions);
        through_the_rest(serial, round % 2 ? TPOOL_FOREVER : 3600 * TPOOL_SEC);
    }
    if (argc > 1)
        make_mistake(argv[1]);
    tpool_completions_destroy(completions);
    tpool_serial_destroy(serial);
    return tpool_group_destroy(group) || tpool_destroy(pool) || bump_all(NULL);
}
