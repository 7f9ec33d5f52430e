/* Seeded walks through everything that can happen to an engine, checking what must always hold. */
#include "engine/world.h"

enum { SEEDS = 200, STEPS = 80, TASKS = 6 };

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
        PICK("fixed_rate = '1s';", "cron = '*/3 * * * * *'; timezone = 'UTC'; scope = 'fleet';",
             "fixed_delay = '1s';", "cron = '*/2 * * * * *';", "delay = '1s';",
             "fixed_rate = '9s'; missed = 'run_all';", ""),
        PICK("", "retries = 2; retry_delay = '1s';", "timeout = '1s'; kill_after = '1s';",
             "stop_after_failures = 2;", "enabled = false;", "expect_success = '5s';"),
        PICK("", "on_failure = ['last'];", "on_success = ['last'];", "mail_to = 'root';"));
}

static char *any_config(void)
{
    bool has_q = roll(3);
    GString *config = g_string_new(
        "fleet = { name = 'f'; postgres = 'dbname=f'; }; stop_timeout = '2s'; pools = (");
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

/* A fleet that gives any answer, at any time. */

static GQueue claims;
static GHashTable *leases;
static uint64_t last_lease;

static void claim(G_GNUC_UNUSED struct fleet *fleet, const struct claim *request)
{
    g_queue_push_tail(&claims, GSIZE_TO_POINTER(request->run));
}

static void adopt(G_GNUC_UNUSED struct fleet *fleet, uint64_t lease, G_GNUC_UNUSED uint64_t run)
{
    g_hash_table_add(leases, GSIZE_TO_POINTER(lease));
}

static void release(G_GNUC_UNUSED struct fleet *fleet, uint64_t lease,
                    G_GNUC_UNUSED enum run_result result)
{
    g_hash_table_remove(leases, GSIZE_TO_POINTER(lease));
}

static void fail_run(struct fleet *fleet, uint64_t lease, const struct event *last,
                     G_GNUC_UNUSED bool is_late)
{
    release(fleet, lease, last->result);
}

static GQueue marks_wanted;

static void ask_mark(G_GNUC_UNUSED struct fleet *fleet, const char *task)
{
    g_queue_push_tail(&marks_wanted, (char *)g_intern_string(task));
}

static void share_pause(G_GNUC_UNUSED struct fleet *fleet, G_GNUC_UNUSED const char *task,
                        G_GNUC_UNUSED const struct fleet_pause *pause)
{
}

static void watch(G_GNUC_UNUSED struct fleet *fleet, G_GNUC_UNUSED const char *task,
                  G_GNUC_UNUSED bool has_alert)
{
}

static GQueue alerts_claimed;

static void claim_alert(G_GNUC_UNUSED struct fleet *fleet, const char *task,
                        G_GNUC_UNUSED bool is_recovery)
{
    g_queue_push_tail(&alerts_claimed, (char *)g_intern_string(task));
}

static bool answer_for_fleet(void)
{
    if (alerts_claimed.length) {
        engine_fleet_alert_claimed(world.engine, g_queue_pop_head(&alerts_claimed),
                                   roll(TELLER_UNKNOWN + 1));
        return true;
    }
    if (world.disk_is_slow || (!claims.length && !marks_wanted.length))
        return false;
    if (!claims.length) {
        engine_fleet_mark(world.engine, g_queue_pop_head(&marks_wanted), 0);
        return true;
    }
    usec_t now = rehearsal_elapsed(world.rehearsal);
    struct claim_answer answer = { GPOINTER_TO_SIZE(g_queue_pop_head(&claims)),
                                   roll(2) ? CLAIM_WON : roll(CLAIM_AWAY + 1),
                                   .ask_again_in = SEC(1), .host = "other" };
    if (answer.verdict == CLAIM_WON) {
        answer.lease = (struct fleet_lease){ ++last_lease, now + SEC(4), now + SEC(5) };
        g_hash_table_add(leases, GSIZE_TO_POINTER(last_lease));
    }
    engine_fleet_answered(world.engine, &answer, 1);
    return true;
}

static void replace_daemon(void)
{
    int way = roll(4);
    if (way == 0)
        memory_store_flush(world.store); /* or a crash may lose the start of a frequent schedule */
    (void (*[])(void)){ crash_daemon, kill_daemon, stop_daemon, restart_daemon }[way]();
    g_queue_clear(&claims);
    g_hash_table_remove_all(leases);
    start_daemon(roll(2) ? SEC(0.1) : SEC(roll(100)));
}

static GPtrArray *answers;

static void submit_something(void)
{
    struct order order = { .pool = PICK("p", "q"), .batch = !roll(3), .fail_fast = roll(2) };
    order.delay = roll(4) ? 0 : SEC(2);
    order.after = roll(4) ? 0 : any_unfinished_id();
    order.store_error = roll(9) ? NULL : "disk full";
    g_autofree char *three = g_strjoin(",", any_script(), any_script(), any_script(), NULL);
    g_ptr_array_add(answers, submit(order.batch ? three : any_script(), order));
    g_ptr_array_add(answers, GINT_TO_POINTER(order.batch));
}

static void do_something(void)
{
    g_autofree char *task = g_strdup_printf("t%d", roll(TASKS));
    g_autofree char *config = any_config();
    g_autofree char *error = NULL;
    switch (roll(17)) {
    case 0:
        reload(config);
        break;
    case 1:
        g_ptr_array_add(answers, run_by_hand(task));
        g_ptr_array_add(answers, GINT_TO_POINTER(false));
        break;
    case 2:
    case 3:
        submit_something();
        break;
    case 4:
        engine_cancel(world.engine, any_unfinished_id(), "tester");
        break;
    case 5:
        set_task_paused(task, !roll(3));
        break;
    case 6:
        set_pool_paused(PICK("p", "q"), !roll(3));
        break;
    case 7:
        engine_resize_pool(world.engine, "p", -1, 1 + roll(3), "tester", &error);
        break;
    case 8:
        replace_daemon();
        break;
    case 10:
        world.disk_is_slow = !world.disk_is_slow && roll(2);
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
static void check_history(void)
{
    g_autoptr(GHashTable) fates = g_hash_table_new(NULL, NULL);
    int running[TASKS] = { 0 };
    for (unsigned i = 0; i < world.seen->len; i++) {
        const struct seen *seen = &g_array_index(world.seen, struct seen, i);
        const struct event *event = &seen->event;
        void *id = GSIZE_TO_POINTER(event->run);
        enum fate before = GPOINTER_TO_INT(g_hash_table_lookup(fates, id));
        if (!event->run || seen->is_repeat)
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
    for (unsigned i = 0; i < answers->len; i += 2) {
        const struct request_result *answer = answers->pdata[i];
        int is_batch = GPOINTER_TO_INT(answers->pdata[i + 1]);
        for (int n = is_batch; answer->status == REQUEST_OK && n <= 3 * is_batch; n++) {
            void *id = GSIZE_TO_POINTER(answer->id + n);
            ck_assert_int_eq(GPOINTER_TO_INT(g_hash_table_lookup(fates, id)), ENDED);
        }
    }
}

START_TEST(every_run_ends_exactly_once)
{
    dice = g_rand_new_with_seed(_i);
    answers = g_ptr_array_new();
    leases = g_hash_table_new(NULL, NULL);
    static struct fleet fleet = { claim,          adopt,
                                  release,        fail_run,
                                  ask_mark,       .pause = share_pause,
                                  .watch = watch, .claim_alert = claim_alert };
    world.fleet = &fleet;
    world.fleet_answer = answer_for_fleet;
    g_autofree char *config = any_config();
    begin(config);
    for (int step = 0; step < STEPS; step++)
        do_something();
    check_books();

    /* With nothing more to come, nothing may be left waiting. */
    world.disk_is_slow = false;
    reload("");
    pass(HOURS(2));
    g_autoptr(GArray) left = engine_runs(world.engine, 0);
    ck_assert_uint_eq(left->len, 0);
    check_history();
    ck_assert_uint_eq(g_hash_table_size(leases), 0);
    g_hash_table_unref(leases);
    g_ptr_array_unref(answers);
    g_queue_clear(&marks_wanted);
    g_rand_free(dice);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: random");
    tcase_add_loop_test(world_case(suite), every_run_ends_exactly_once, 0, SEEDS);
    return suite;
}
