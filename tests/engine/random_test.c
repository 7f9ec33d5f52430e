/* Seeded walks through everything that can happen to an engine, checking what must always hold. */
#include "engine/world.h"

enum { SEEDS = 150, STEPS = 80, TASKS = 6 };

static GRand *dice;

static int roll(int sides)
{
    return g_rand_int_range(dice, 0, sides);
}

#define PICK(...)      \
    ((const char *[]){ \
        __VA_ARGS__ }[roll(sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *))])

static const char *any_script(void)
{
    return PICK("0", "300ms", "2s", "7s deaf", "fail", "1s fail", "say-hi");
}

static void append_pool(GString *config, const char *name)
{
    const char *policy = PICK("abort", "discard", "discard_oldest", "caller_runs", "block", "grow");
    const char *queue = PICK("queue_size = 1;", "queue = 'priority'; queue_size = 2;",
                             "queue = 'direct';", "queue_size = 3; grow_first = true;");
    if (g_str_equal(policy, "discard_oldest") && strstr(queue, "direct"))
        queue = "";
    g_string_append_printf(config, "{ name = '%s'; core = %d; max = 2; on_reject = '%s'; %s },",
                           name, roll(3), policy, queue);
}

/* Even tasks never overlap, whatever else a reload changes. */
static void append_task(GString *config, int i, bool has_q)
{
    g_string_append_printf(
        config, "{ name = 't%d'; pool = '%s'; command = '%s'; overlap = '%s'; %s %s %s },", i,
        has_q ? PICK("p", "q", "default") : "p", any_script(),
        i % 2 ? "allow" : PICK("wait", "skip", "replace"),
        PICK("fixed_rate = '1s';", "fixed_delay = '1s';", "cron = '*/2 * * * * *';",
             "delay = '1s';", "fixed_rate = '9s'; missed = 'run_all';", ""),
        PICK("", "retries = 2; retry_delay = '1s';", "timeout = '1s'; kill_after = '1s';",
             "stop_after_failures = 2;", "enabled = false;", "expect_success = '5s';"),
        PICK("", "on_failure = ['last'];", "on_success = ['last'];", "mail_to = 'root';"));
}

static char *any_config(void)
{
    bool has_q = roll(3);
    GString *config = g_string_new("stop_timeout = '2s'; pools = (");
    append_pool(config, "p");
    if (has_q)
        append_pool(config, "q");
    g_string_append(config, "); tasks = (");
    for (int i = 0; i < TASKS; i++)
        if (roll(5))
            append_task(config, i, has_q);
    g_string_append(config, "{ name = 'last'; pool = 'p'; command = '500ms'; });");
    return g_string_free(config, FALSE);
}

static uint64_t any_unfinished_id(void)
{
    g_autoptr(GArray) runs = engine_runs(world.engine, 0);
    if (!runs->len)
        return 0;
    const struct run_view *run = &g_array_index(runs, struct run_view, roll((int)runs->len));
    return run->batch && roll(2) ? run->batch : run->id;
}

static void submit_something(GArray *acknowledged)
{
    struct order order = { .pool = PICK("p", "q"), .batch = !roll(3), .fail_fast = roll(2) };
    order.delay = roll(4) ? 0 : SEC(2);
    order.after = roll(4) ? 0 : any_unfinished_id();
    order.store_error = roll(9) ? NULL : "disk full";
    g_autofree char *three = g_strjoin(",", any_script(), any_script(), any_script(), NULL);
    const struct request_result *answer = submit(order.batch ? three : any_script(), order);
    memory_store_flush(world.store);
    for (int i = order.batch; answer->status == REQUEST_OK && i <= 3 * order.batch; i++)
        g_array_append_val(acknowledged, (uint64_t){ answer->id + i });
}

static void do_something(GArray *acknowledged)
{
    g_autofree char *task = g_strdup_printf("t%d", roll(TASKS));
    g_autofree char *config = any_config();
    g_autofree char *error = NULL;
    switch (roll(16)) {
    case 0:
        reload(config);
        break;
    case 1:
        run_by_hand(task);
        break;
    case 2:
    case 3:
        submit_something(acknowledged);
        break;
    case 4:
        engine_cancel(world.engine, any_unfinished_id(), "tester");
        break;
    case 5:
        engine_pause_task(world.engine, task, !roll(3), "tester", &error);
        break;
    case 6:
        engine_pause_pool(world.engine, PICK("p", "q"), !roll(3), "tester", &error);
        break;
    case 7:
        engine_resize_pool(world.engine, "p", -1, 1 + roll(3), "tester", &error);
        break;
    case 8:
        memory_store_flush(world.store); /* as the start gate would have */
        roll(2) ? crash_daemon() : stop_daemon();
        start_daemon(SEC(roll(100)));
        break;
    case 9:
        roll(2) ? freeze(SEC(roll(100))) : step_clock(SEC(roll(40) - 20));
        break;
    default:
        pass(SEC(0.1 * roll(30)));
    }
}

enum fate { UNSEEN, WAITING, RUNNING, ENDED };

/* Each run starts each attempt at most once and ends exactly once; even tasks never overlap. */
static void check_history(const GArray *acknowledged)
{
    g_autoptr(GHashTable) fates = g_hash_table_new(NULL, NULL);
    int running[TASKS] = { 0 };
    for (unsigned i = 0; i < world.seen->len; i++) {
        const struct event *event = &g_array_index(world.seen, struct seen, i).event;
        void *id = GSIZE_TO_POINTER(event->run);
        enum fate before = GPOINTER_TO_INT(g_hash_table_lookup(fates, id));
        if (!event->run || event->kind == EVENT_OUTPUT)
            continue;
        ck_assert_msg(before != ENDED, "run %d has an event after its last", (int)event->run);
        ck_assert(event->kind == EVENT_FINISHED || before != RUNNING);

        enum fate after = event->ends_run                ? ENDED
                          : event->kind == EVENT_STARTED ? RUNNING
                                                         : WAITING;
        g_hash_table_insert(fates, id, GINT_TO_POINTER(after));
        if (event->task[0] == 't') {
            int task = event->task[1] - '0';
            running[task] += (after == RUNNING) - (before == RUNNING);
            ck_assert_msg(task % 2 || running[task] <= 1, "%s overlaps", event->task);
        }
    }
    for (unsigned i = 0; i < acknowledged->len; i++) {
        void *id = GSIZE_TO_POINTER(g_array_index(acknowledged, uint64_t, i));
        ck_assert_int_eq(GPOINTER_TO_INT(g_hash_table_lookup(fates, id)), ENDED);
    }
}

START_TEST(every_run_ends_exactly_once)
{
    dice = g_rand_new_with_seed(_i);
    g_autoptr(GArray) acknowledged = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autofree char *config = any_config();
    begin(config);
    for (int step = 0; step < STEPS; step++)
        do_something(acknowledged);
    check_books();

    /* With nothing more to come, nothing may be left waiting. */
    reload("");
    pass(HOURS(2));
    g_autoptr(GArray) left = engine_runs(world.engine, 0);
    ck_assert_uint_eq(left->len, 0);
    check_history(acknowledged);
    g_rand_free(dice);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: random");
    tcase_add_loop_test(world_case(suite), every_run_ends_exactly_once, 0, SEEDS);
    return suite;
}
