/* libtpool.  Usage: tpool-bench WORKLOAD [VARIANT]
 *   (none)       a bounded queue of 1,024; the submitter waits for room
 *   caller_runs  the same, but the submitter runs what does not fit
 *   unbounded    an unbounded queue
 *   in_use       as (none), in a pool that also has timers and futures, and has run a loop
 *   group        trees are groups, not tasks that submit tasks */
#include "workloads.h"

enum { PRIORITIES = 16 };

struct tpool *pool;
static void (*slot_task)(void *slot);

static int run_mark(void *slot)
{
    mark(slot);
    return 0;
}

static int run_slot_task(void *slot)
{
    slot_task(slot);
    return 0;
}

static void produce_with(tpool_fn *fn, struct batch batch)
{
    for (size_t i = 0; i < batch.count; i++)
        CHECK(tpool_execute(pool, fn, &batch.slots[i]) == 0);
}

static void *produce_empty(void *batch)
{
    produce_with(run_mark, *(struct batch *)batch);
    return NULL;
}

static void *produce_busy(void *arg)
{
    struct batch *batch = arg;
    slot_task = batch->task;
    produce_with(run_slot_task, *batch);
    return NULL;
}

static void *produce_ranked(void *arg)
{
    struct batch batch = *(struct batch *)arg;
    for (size_t i = 0; i < batch.count; i++) {
        struct tpool_task task = { .fn = run_mark,
                                   .arg = &batch.slots[i],
                                   .priority = (int)(i * 7 % PRIORITIES) };
        CHECK(tpool_submit_task(pool, &task, NULL) == 0);
    }
    return NULL;
}

static _Thread_local uint64_t hooks_before, hooks_after;

static void count_before(const struct tpool_task *task, void *context)
{
    (void)task, (void)context;
    hooks_before++;
}

static void count_after(const struct tpool_task *task, const struct tpool_outcome *outcome,
                        void *context)
{
    (void)task, (void)outcome, (void)context;
    CHECK(++hooks_after == hooks_before);
}

static void with_hooks(struct tpool_config *config)
{
    config->hooks.before = count_before;
    config->hooks.after = count_after;
}

/* Room for every task, since the JDK's priority queue has no bound. */
static void with_priorities(struct tpool_config *config)
{
    config->settings.queue = TPOOL_QUEUE_PRIORITY;
    config->settings.queue_size = MAX_TASKS;
}

static void with_direct_queue(struct tpool_config *config)
{
    config->settings.queue = TPOOL_QUEUE_DIRECT;
}

static int stamp(void *started)
{
    *(int64_t *)started = now_ns();
    return 0;
}

static void submit_and_wait(tpool_fn *fn, void *arg)
{
    struct tpool_future *future;
    CHECK(tpool_submit(pool, fn, arg, &future) == 0);
    CHECK(tpool_future_get(future, NULL) == 0);
    tpool_future_release(future);
}

static int64_t trip(void)
{
    int64_t started = 0;
    submit_and_wait(stamp, &started);
    return started;
}

static void roundtrip(void)
{
    bench_roundtrip(trip);
}

static void wake(void)
{
    bench_wake(trip);
}

static int echo(void *arg)
{
    tpool_set_result(arg);
    return 0;
}

static double submit_all_then_get(void)
{
    static struct tpool_future *futures[BULK_FUTURES];
    int64_t start = now_ns();
    for (size_t i = 0; i < BULK_FUTURES; i++)
        CHECK(tpool_submit(pool, echo, &futures[i], &futures[i]) == 0);
    for (size_t i = 0; i < BULK_FUTURES; i++) {
        void *result;
        CHECK(tpool_future_get(futures[i], &result) == 0 && result == &futures[i]);
        tpool_future_release(futures[i]);
    }
    return per_second(BULK_FUTURES, start);
}

static void futures_bulk(void)
{
    measure("tasks/s", submit_all_then_get);
}

static int fib_in_place(void *n);

static int fib(int n)
{
    if (n < 2)
        return n;
    struct tpool_subtask fork;
    int left = n - 1;
    tpool_fork(&fork, fib_in_place, &left);
    int right = fib(n - 2);
    tpool_join(&fork);
    return left + right;
}

static int fib_in_place(void *n)
{
    *(int *)n = fib(*(int *)n);
    return 0;
}

static double fork_and_join(void)
{
    int n = FIB_N;
    int64_t start = now_ns();
    submit_and_wait(fib_in_place, &n);
    CHECK(n == FIB_VALUE);
    return per_second(FIB_FORKS, start);
}

static void forkjoin(void)
{
    measure("tasks/s", fork_and_join);
}

struct body {
    range_fn *call;
    void *arg;
};

static int run_body(size_t begin, size_t end, void *arg)
{
    const struct body *body = arg;
    body->call(begin, end, body->arg);
    return 0;
}

static void loop(size_t count, range_fn *body, void *arg)
{
    CHECK(tpool_parallel_for(pool, 0, count, 0, run_body, &(struct body){ body, arg }) == 0);
}

static struct tpool_group *group;

static int grow(void *arg)
{
    struct node *node = arg;
    visit_node(node);
    for (uint32_t i = 0; i < node->child_count; i++)
        CHECK((group ? tpool_spawn(group, grow, &node->children[i])
                     : tpool_execute(pool, grow, &node->children[i])) == 0);
    return 0;
}

static void tree(struct node *root)
{
    if (group)
        CHECK(tpool_spawn(group, grow, root) == 0 && tpool_group_wait(group, TPOOL_FOREVER) == 0);
    else
        CHECK(tpool_execute(pool, grow, root) == 0 && tpool_wait_idle(pool, TPOOL_FOREVER) == 0);
}

/* The drivers' tasks return nothing, so each kind gets a task of its own that calls it. */
static void (*kinds[2])(void *arg);

static int run_first_kind(void *arg)
{
    kinds[0](arg);
    return 0;
}

static int run_second_kind(void *arg)
{
    kinds[1](arg);
    return 0;
}

static void submit(void (*task)(void *arg), void *arg)
{
    int kind = kinds[0] && kinds[0] != task;
    if (!kinds[kind])
        kinds[kind] = task;
    CHECK(kinds[kind] == task);
    CHECK(tpool_execute(pool, kind ? run_second_kind : run_first_kind, arg) == 0);
}

static void do_nothing(size_t begin, size_t end, void *unused)
{
    (void)begin, (void)end, (void)unused;
}

/* What any server's pool has: a far timer, a frequent one, a task that follows a future, deques. */
static void put_to_use(void)
{
    struct tpool_task task = { .fn = echo };
    struct tpool_timing far = { .delay = 3600 * SEC };
    struct tpool_timing frequent = { .repeat = TPOOL_FIXED_RATE, .period = 10 * MS };
    struct tpool_future *future;
    CHECK(tpool_schedule(pool, &task, &far, NULL, &future) == 0);
    CHECK(tpool_then(pool, future, &task, NULL) == 0);
    CHECK(tpool_schedule(pool, &task, &frequent, NULL, NULL) == 0);
    tpool_future_release(future);
    loop(PRIORITIES, do_nothing, NULL);
}

static const struct workload {
    const char *name;
    struct tpool_config (*preset)(unsigned threads);
    void (*adjust)(struct tpool_config *config);
    void *(*produce)(void *batch); /* for those with a shape */
    void (*run)(void);             /* for the others, on two workers; else it is a program */
} workloads[] = {
    { "execute_1p2w", tpool_fixed, .produce = produce_empty },
    { "execute_4p4w", tpool_fixed, .produce = produce_empty },
    { "execute_1p64w", tpool_fixed, .produce = produce_empty },
    { "execute_hooks", tpool_fixed, with_hooks, .produce = produce_empty },
    { "execute_priority", tpool_fixed, with_priorities, .produce = produce_ranked },
    { "execute_direct", tpool_fixed, with_direct_queue, .produce = produce_empty },
    { "tasks_1us", tpool_fixed, .produce = produce_busy },
    { "tasks_100us", tpool_fixed, .produce = produce_busy },
    { "roundtrip", tpool_fixed, .run = roundtrip },
    { "wake", tpool_fixed, .run = wake },
    { "futures_bulk", tpool_fixed, .run = futures_bulk },
    { .name = "roundtrip_loaded", .preset = tpool_fixed },
    { .name = "behind_blocker", .preset = tpool_fixed },
    { .name = "trickle", .preset = tpool_fixed },
    { .name = "loops_short", .preset = tpool_work_stealing },
    { .name = "loops_gaps", .preset = tpool_work_stealing },
    { .name = "loops_nested", .preset = tpool_work_stealing },
    { .name = "loops_uneven", .preset = tpool_work_stealing },
    { .name = "loops_loaded", .preset = tpool_work_stealing },
    { .name = "spawn_tree", .preset = tpool_work_stealing },
    { .name = "spawn_flat", .preset = tpool_work_stealing },
    { "forkjoin", tpool_work_stealing, .run = forkjoin },
    { "timer_churn", tpool_scheduled, .run = timer_churn },
    { "timer_reset", tpool_scheduled, .run = timer_reset },
    { "timer_reset_bare", tpool_scheduled, .run = timer_reset_bare },
    { "timer_lateness_1ms", tpool_scheduled, .run = timer_lateness_1ms },
    { "timer_lateness_10k", tpool_scheduled, .run = timer_lateness_10k },
};

static void run(const struct workload *workload, const char *variant)
{
    const struct shape *shape = find_shape(workload->name);
    struct tpool_config config = workload->preset(shape ? shape->workers : 2);
    config.settings.policy = is(variant, "caller_runs") ? TPOOL_CALLER_RUNS : TPOOL_BLOCK;
    if (is(variant, "unbounded"))
        config.settings.queue = TPOOL_QUEUE_UNBOUNDED;
    if (workload->adjust)
        workload->adjust(&config);
    CHECK(tpool_create(&config, &pool) == 0 && tpool_prestart(pool) > 0);
    if (is(variant, "in_use"))
        put_to_use();
    if (is(variant, "group"))
        CHECK(tpool_group_create(pool, &group) == 0);

    bench_begin(workload->name, "tpool", variant);
    if (shape)
        bench_execute(shape, workload->produce);
    else if (workload->run)
        workload->run();
    else
        CHECK(bench_program(workload->name, &(struct contestant){ loop, tree, submit, trip }));
    CHECK(tpool_group_destroy(group) == 0 && tpool_destroy(pool) == 0);
}

int main(int argc, char **argv)
{
    size_t count = sizeof workloads / sizeof *workloads;
    const char *variant = argc == 3 ? argv[2] : "";
    bool well_formed = argc == 2 || is(variant, "caller_runs") || is(variant, "unbounded") ||
                       is(variant, "in_use") || is(variant, "group");
    for (size_t i = 0; well_formed && i < count; i++) {
        if (is(workloads[i].name, argv[1])) {
            run(&workloads[i], variant);
            return EXIT_SUCCESS;
        }
    }

    fputs("Usage: tpool-bench WORKLOAD [caller_runs|unbounded|in_use|group]\nWorkloads:\n", stderr);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "  %s\n", workloads[i].name);
    return 2;
}
