/* Seeded walks through random graphs with locks, crashes, reloads and re-runs. */
#include "base/text.h"
#include "engine/world.h"

enum { SEEDS = 200, STEPS = 60, TASKS = 9, LOCKS = 3 };
enum use { UNUSED, SHARED, EXCLUSIVE };

static GRand *dice;

/* A reload changes all else, so that the events alone tell who held a lock. */
static enum use uses[TASKS][LOCKS];

static int roll(int sides)
{
    return g_rand_int_range(dice, 0, sides);
}

#define PICK(...) (STRING_LIST(__VA_ARGS__)[roll(G_N_ELEMENTS(STRING_LIST(__VA_ARGS__)) - 1)])

static void append_locks(GString *config, const char *key, int task, enum use use)
{
    g_string_append_printf(config, "%s = [", key);
    for (int lock = 0; lock < LOCKS; lock++)
        if (uses[task][lock] == use)
            g_string_append_printf(config, "'l%d',", lock);
    g_string_append(config, "];");
}

/* Each task is after some that come earlier in an order, which every reload deals anew. */
static void append_task(GString *config, const int *order, int place)
{
    g_string_append_printf(
        config, "{ name = 't%d'; command = '%s'; overlap = '%s'; %s %s", order[place],
        PICK("0", "0", "10ms", "300ms", "2s", "3s deaf", "1s fail"),
        PICK("wait", "skip", "replace", "allow"),
        PICK("", "", "", "retries = 1; retry_delay = '1s';", "only_if = '200ms';",
             "only_if = 'fail';", "on_failure = 'alert';", "enabled = false;"),
        place && roll(6) ? "" : PICK("fixed_rate = '3s';", "fixed_delay = '1s';", ""));
    append_locks(config, "locks", order[place], EXCLUSIVE);
    append_locks(config, "shared_locks", order[place], SHARED);
    g_string_append(config, "after = [");
    for (int earlier = 0, surely = place ? roll(place) : 0; earlier < place; earlier++)
        if (earlier == surely || !roll(4))
            g_string_append_printf(config, "'t%d',", order[earlier]);
    g_string_append(config, "]; },");
}

static char *any_config(void)
{
    int order[TASKS] = { 0 };
    for (int i = 0; i < TASKS; i++) {
        int other = roll(3) ? i : roll(i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    GString *config = g_string_new(NULL);
    g_string_printf(config,
                    "stop_timeout = '1s'; pools = ({ name = 'default'; threads = %d;"
                    " queue_size = 2; on_reject = '%s'; }); tasks = (",
                    1 + roll(4), PICK("abort", "block", "caller_runs", "discard_oldest"));
    for (int place = 0, count = TASKS - roll(2); place < count; place++)
        append_task(config, order, place);
    g_string_append(config, "{ name = 'alert'; command = '100ms'; });");
    return g_string_free(config, FALSE);
}

static uint64_t any_id(void)
{
    unsigned count = world.seen->len;
    return count
               ? g_array_index(world.seen, struct seen, count - 1 - roll(MIN(count, 30))).event.run
               : 0;
}

static void replace_daemon(void)
{
    int way = roll(4);
    if (way == 0)
        memory_store_flush(world.store);
    (void (*[])(void)){ crash_daemon, kill_daemon, stop_daemon, restart_daemon }[way]();
    start_daemon(roll(2) ? SEC(0.1) : SEC(roll(10)));
}

static void do_something(void)
{
    g_autofree char *task = g_strdup_printf("t%d", roll(TASKS));
    g_autofree char *config = any_config();
    g_autofree char *error = NULL;
    uint64_t id = any_id(), count;
    switch (roll(16)) {
    case 0:
        reload(config);
        break;
    case 1:
    case 2:
        run_by_hand(task);
        break;
    case 3:
        roll(3) ? engine_cancel(world.engine, id, "tester")
                : engine_cancel_task(world.engine, task, "tester", &count, &error);
        break;
    case 4:
        if (id)
            retry_run(id);
        break;
    case 5:
    case 6:
        replace_daemon();
        break;
    case 7:
        world.disk_is_slow = !world.disk_is_slow && roll(2);
        break;
    case 8:
        backfill(task, 2);
        break;
    default:
        pass(SEC(0.1 * roll(30)));
    }
}

/* What one task has done in one flow. */
struct step {
    uint64_t run;
    unsigned last_start; /* its attempt */
    bool is_running, has_succeeded, has_ended;
};

static struct step *step_of(GHashTable *steps, const struct event *event, const char *task)
{
    char *key = g_strdup_printf("%d %s", (int)(event->flow ? event->flow : event->run), task);
    struct step *step = g_hash_table_lookup(steps, key);
    if (step)
        g_free(key);
    else
        g_hash_table_insert(steps, key, step = g_new0(struct step, 1));
    return step;
}

static void check_start(GHashTable *steps, const struct event *event, const struct step *step)
{
    ck_assert_msg(!step->has_succeeded && event->attempt > step->last_start, "run %d repeats",
                  (int)event->run);
    FOR_EACH_STRING (parent, event->after)
        ck_assert_msg(step_of(steps, event, *parent)->has_succeeded, "run %d is before %s",
                      (int)event->run, *parent);
}

struct holders {
    int of[LOCKS][EXCLUSIVE + 1];
};

static void check_locks(struct holders *holders, const struct event *event, int change)
{
    for (int lock = 0; lock < LOCKS; lock++) {
        int *count = holders->of[lock];
        count[uses[event->task[1] - '0'][lock]] += change;
        ck_assert_msg(count[EXCLUSIVE] + MIN(count[SHARED], 1) <= 1, "run %d shares lock l%d",
                      (int)event->run, lock);
    }
}

static void check_history(void)
{
    g_autoptr(GHashTable) steps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct holders holders = { 0 };
    for (unsigned i = 0; i < world.seen->len; i++) {
        const struct seen *seen = &g_array_index(world.seen, struct seen, i);
        const struct event *event = &seen->event;
        if (!event->run || seen->is_repeat || event->task[0] != 't')
            continue;
        struct step *step = step_of(steps, event, event->task);
        ck_assert_msg(!step->run || step->run == event->run, "%s is twice in a flow", event->task);
        bool starts = event->kind == EVENT_STARTED;
        if (starts)
            check_start(steps, event, step);
        check_locks(&holders, event, starts - step->is_running);
        *step = (struct step){ event->run, starts ? event->attempt : step->last_start, starts,
                               event->kind == EVENT_FINISHED && event->result == RESULT_OK,
                               event->ends_run };
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, steps);
    for (struct step *step; g_hash_table_iter_next(&iterator, NULL, (void **)&step);)
        ck_assert_msg(step->has_ended || !step->last_start, "run %d has no end", (int)step->run);
}

START_TEST(steps_keep_their_order_and_their_locks)
{
    dice = g_rand_new_with_seed(_i);
    for (int task = 0; task < TASKS; task++)
        for (int lock = 0; lock < LOCKS; lock++)
            uses[task][lock] = roll(2) ? UNUSED : roll(EXCLUSIVE + 1);
    g_autofree char *config = any_config();
    begin(config);
    for (int step = 0; step < STEPS; step++)
        do_something();
    check_books();

    /* The tasks stay, so that whatever is stuck stays stuck. */
    world.disk_is_slow = false;
    g_autoptr(GRegex) schedule = g_regex_new("fixed_\\w+ = ....;", 0, 0, NULL);
    g_autofree char *idle = g_regex_replace(schedule, world.config, -1, 0, "", 0, NULL);
    reload(idle);
    pass(HOURS(2));
    g_autoptr(GArray) left = engine_runs(world.engine, 0);
    ck_assert_uint_eq(left->len, 0);
    check_history();

    memory_store_flush(world.store);
    struct saved saved = memory_store_load(world.store);
    ck_assert_uint_eq(saved.runs->len, 0);
    saved_clear(&saved);
    g_rand_free(dice);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine: random flows");
    tcase_add_loop_test(world_case(suite), steps_keep_their_order_and_their_locks, 0, SEEDS);
    return suite;
}
