/* The classic experiments with Java's pools, from config files. Tasks are named by number. */
#include "e2e/fixture.h"

/* Tasks first to last, all due at once on pool p, each held by the gate. */
static void start_pool(const char *pool_keys, int first, int last)
{
    g_autoptr(GString) tasks = g_string_new(NULL);
    for (int i = first; i <= last; i++)
        g_string_append_printf(tasks, "{ name = \"%d\"; pool = \"p\"; delay = \"0\"; " HELD " },\n",
                               i);
    rig_config(rig, "pools = ({ name = \"p\"; %s });\ntasks = (\n%s);", pool_keys, tasks->str);
    rig_start(rig);
}

static void finish(size_t runs)
{
    rig_open_gate(rig, "gate");
    rig_wait_nth(rig, runs, "event=finished result=ok");
}

/* The tasks with a matching event, in order of number. */
static void assert_tasks(const char *match, const char *expected)
{
    g_autoptr(GString) tasks = g_string_new(NULL);
    for (int i = 0; i < 10; i++)
        for (size_t n = rig_count(rig, "%s task=%d", match, i); n > 0; n--)
            g_string_append_printf(tasks, "%d", i);
    ck_assert_str_eq(tasks->str, expected);
}

static size_t count_threads_used(void)
{
    g_auto(GStrv) names = g_strsplit(rig_values(rig, "thread", "event=started"), " ", -1);
    g_autoptr(GHashTable) distinct = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **name = names; *name; name++)
        g_hash_table_add(distinct, *name);
    return g_hash_table_size(distinct);
}

static int64_t pool_field(const char *field)
{
    json_t *pools = rig_ctl_json(rig, "pools");
    for (size_t i = 0; i < json_array_size(pools); i++)
        if (g_str_equal(field_text(json_array_get(pools, i), "name"), "p"))
            return field_number(json_array_get(pools, i), field);
    ck_abort_msg("pool p is not listed");
}

static const struct {
    const char *policy, *rejected, *dropped, *ran;
} one_thread_cases[] = {
    { "abort", "23456789", "23456789", "01" },
    { "discard", "23456789", "23456789", "01" },
    { "discard_oldest", "12345678", "12345678", "09" },
    { "caller_runs", "23456789", "", "0123456789" },
    { "block", "23456789", "", "0123456789" },
};

START_TEST(r1_one_thread_and_one_place_for_ten_tasks)
{
    const char *policy = one_thread_cases[_i].policy;
    g_autofree char *keys =
        g_strdup_printf("core = 1; max = 1; queue_size = 1; on_reject = \"%s\";", policy);
    start_pool(keys, 0, 9);
    rig_wait_nth(rig, 8, "event=rejected pool=p reason=full policy=%s", policy);
    finish(strlen(one_thread_cases[_i].ran));
    rig_stop(rig);

    assert_tasks("event=rejected", one_thread_cases[_i].rejected);
    assert_tasks("event=rejected dropped=true", one_thread_cases[_i].dropped);
    assert_tasks("event=finished", one_thread_cases[_i].ran);
    assert_tasks("event=started thread=p-1",
                 g_str_equal(policy, "caller_runs") ? "01" : one_thread_cases[_i].ran);
}
END_TEST

START_TEST(r2_core_then_queue_then_max_then_rejection)
{
    start_pool("core = 2; max = 5; queue_size = 3;", 1, 9);
    json_t *rejected = rig_wait(rig, "event=rejected");
    rig_wait(rig, "event=rejected task=9 pool_size=5 active=5 queued=3 completed=0");
    assert_contains(field_text(rejected, "message"),
                    "from pool p: abort [pool size = 5, active threads = 5, queued tasks = 3, "
                    "completed tasks = 0]");
    assert_contains(field_text(rejected, "origin"), "tpoold.conf:11");

    rig_wait_nth(rig, 5, "event=started");
    assert_tasks("event=started", "12678");
    finish(8);
    assert_tasks("event=finished", "12345678");
}
END_TEST

START_TEST(r2_discard_oldest_drops_the_longest_waiter)
{
    start_pool("core = 2; max = 5; queue_size = 3; on_reject = \"discard_oldest\";", 1, 9);
    rig_wait(rig, "event=rejected task=3 dropped=true");
    finish(8);
    assert_tasks("event=finished", "12456789");
}
END_TEST

START_TEST(r3_a_pool_that_grows_runs_all_thirty)
{
    start_pool("core = 2; max = 10; queue_size = 10; on_reject = \"grow\";", 1, 30);
    rig_wait_nth(rig, 20, "event=started");
    rig_wait_nth(rig, 10, "event=rejected policy=grow dropped=false");
    finish(30);
    ck_assert_int_eq(pool_field("max"), 20);
}
END_TEST

START_TEST(r4_a_fixed_pool_runs_two_waves_on_the_same_threads)
{
    start_pool("type = \"fixed\"; threads = 5;", 0, 9);
    rig_wait_nth(rig, 5, "event=started");
    ck_assert_int_eq(pool_field("queued"), 5);
    assert_tasks("event=started", "01234");
    finish(10);
    ck_assert_uint_eq(count_threads_used(), 5);
}
END_TEST

START_TEST(r4_a_cached_pool_gives_each_a_thread_and_then_shrinks)
{
    start_pool("type = \"cached\"; keep_alive = \"50ms\";", 0, 9);
    rig_wait_nth(rig, 10, "event=started");
    ck_assert_uint_eq(count_threads_used(), 10);
    finish(10);
    WAIT_UNTIL(pool_field("pool_size") == 0);
}
END_TEST

START_TEST(r4_a_single_pool_keeps_order)
{
    start_pool("type = \"single\";", 0, 9);
    finish(10);
    ck_assert_str_eq(rig_values(rig, "task", "pool=p run~''"),
                     "0 0 1 1 2 2 3 3 4 4 5 5 6 6 7 7 8 8 9 9");
    ck_assert_uint_eq(count_threads_used(), 1);
}
END_TEST

START_TEST(a_priority_queue_serves_the_urgent_first)
{
    rig_config(rig,
               "pools = ({ name = \"p\"; max = 1; queue = \"priority\"; });"
               "defaults = { pool = \"p\"; delay = \"0\"; };"
               "tasks = ({ name = \"first\"; " HELD " }, { name = \"low\"; priority = -1; " HELD
               " }, { name = \"a\"; " HELD " }, { name = \"high\"; priority = 5; " HELD " },"
               "{ name = \"b\"; " HELD " });");
    rig_start(rig);
    WAIT_UNTIL(pool_field("queued") == 4);
    finish(5);
    ck_assert_str_eq(rig_values(rig, "task", "event=started"), "first high a b low");
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("admission", &tests);
    tcase_add_loop_test(tests, r1_one_thread_and_one_place_for_ten_tasks, 0,
                        G_N_ELEMENTS(one_thread_cases));
    tcase_add_test(tests, r2_core_then_queue_then_max_then_rejection);
    tcase_add_test(tests, r2_discard_oldest_drops_the_longest_waiter);
    tcase_add_test(tests, r3_a_pool_that_grows_runs_all_thirty);
    tcase_add_test(tests, r4_a_fixed_pool_runs_two_waves_on_the_same_threads);
    tcase_add_test(tests, r4_a_cached_pool_gives_each_a_thread_and_then_shrinks);
    tcase_add_test(tests, r4_a_single_pool_keeps_order);
    tcase_add_test(tests, a_priority_queue_serves_the_urgent_first);
    return suite;
}
