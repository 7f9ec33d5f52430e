/* kill -9 and restarts at seeded random moments, during submissions, reloads and running jobs: no
 * run starts twice, none vanishes, and none is `lost`. KILL_ROUNDS and KILL_SEED choose a longer or
 * another test.
 *
 * The jobs write the ledger. Each submitted command has a number of its own, and appends it and its
 * run's id to a file. The tasks append their due times, their runs' ids, or their parents'. */
#include "e2e/fixture.h"

#include <stdio.h>

enum { WORKERS = 4, CLIENTS = 3, BATCH_SIZE = 5, LONGEST_LIFE_USEC = 200000 };

struct client {
    struct program *program; /* NULL while it has no request under way */
    bool is_batch;
    guint first_command;
};

struct command {
    int64_t promised_run; /* 0 unless acknowledged */
    int64_t started_as;
    int starts;
};

static GArray *commands;
static GRand *dice;
static struct client clients[CLIENTS];

static unsigned setting(const char *name, unsigned fallback)
{
    const char *value = g_getenv(name);
    return value ? (unsigned)g_ascii_strtoull(value, NULL, 10) : fallback;
}

static struct command *command_at(guint number)
{
    ck_assert_uint_lt(number, commands->len);
    return &g_array_index(commands, struct command, number);
}

static void write_config(void)
{
    rig_config(
        rig,
        "pools = ({ name = \"submitted\"; core = %d; queue_size = %d;"
        "on_reject = \"block\"; }); tasks = ("
        "{ name = \"t%d\"; fixed_rate = \"50ms\"; exec = [\"true\"]; },"
        "{ name = \"cron\"; cron = \"* * * * * *\"; missed = \"run_all\";"
        "command = \"echo $TPOOLD_SCHEDULED >>@DIR@/due; sleep 0.1\"; },"
        "{ name = \"parent\"; fixed_delay = \"10ms\"; on_success = [\"child\"];"
        "command = \"echo $TPOOLD_RUN >>@DIR@/parents; sleep 0.03\"; },"
        "{ name = \"child\"; retries = 1; retry_delay = \"1ms\"; command ="
        "\"echo $TPOOLD_PARENT_RUN >>@DIR@/try$TPOOLD_ATTEMPT; [ $TPOOLD_ATTEMPT = 2 ]\"; });",
        g_rand_int_range(dice, 1, WORKERS + 1), g_rand_int_range(dice, 1, 20),
        g_rand_int_range(dice, 0, 3));
}

static void submit(struct client *client)
{
    client->is_batch = g_rand_int_range(dice, 0, 4) == 0;
    client->first_command = commands->len;
    g_autoptr(GString) lines = g_string_new(NULL);
    for (int i = 0; i < (client->is_batch ? BATCH_SIZE : 1); i++) {
        g_string_append_printf(lines, "echo %u $TPOOLD_RUN >>starts; sleep 0.0%d\n", commands->len,
                               g_rand_int_range(dice, 0, 4));
        g_array_set_size(commands, commands->len + 1);
    }
    client->program = client->is_batch
                          ? rig_ctl_start(rig, lines->str, ARGV("submit", "--batch"))
                          : rig_ctl_start(rig, NULL, ARGV("submit", "--", "sh", "-c", lines->str));
}

static void note_answer(struct client *client)
{
    struct program *program = g_steal_pointer(&client->program);
    if (program_wait(program) == 0) {
        int64_t id = g_ascii_strtoll(program->out, NULL, 10);
        ck_assert_int_gt(id, 0);
        for (int i = 0; i < (client->is_batch ? BATCH_SIZE : 1); i++)
            command_at(client->first_command + i)->promised_run = id + client->is_batch + i;
    }
    g_ptr_array_remove(rig->programs, program);
}

static void keep_busy(bool takes_signals)
{
    int64_t end = g_get_monotonic_time() + g_rand_int_range(dice, 0, LONGEST_LIFE_USEC);
    for (; g_get_monotonic_time() < end; g_usleep(g_rand_int_range(dice, 0, 2000))) {
        struct client *client = &clients[g_rand_int_range(dice, 0, CLIENTS)];
        if (!client->program)
            submit(client);
        else if (program_poll(client->program))
            note_answer(client);
        if (takes_signals && g_rand_int_range(dice, 0, 10) == 0) {
            write_config();
            rig_signal(rig, SIGHUP);
        }
    }
}

/* Some daemons die while they are still starting, and some in the middle of a restart. */
static void live_and_go(void)
{
    bool is_ready = rig->daemon || g_rand_int_range(dice, 0, 5);
    if (!rig->daemon)
        (is_ready ? rig_start : rig_launch)(rig);
    keep_busy(is_ready);

    int way = is_ready ? g_rand_int_range(dice, 0, 6) : 0;
    if (way >= 4) {
        rig_restart(rig);
    } else if (way == 3) {
        struct program *restart = rig_ctl_start(rig, NULL, ARGV("restart"));
        g_usleep(g_rand_int_range(dice, 0, 30000));
        rig_kill(rig);
        g_ptr_array_remove(rig->programs, restart);
    } else {
        rig_kill(rig);
    }
}

static void read_starts(void)
{
    g_auto(GStrv) lines = g_strsplit(rig_read(rig, "starts"), "\n", -1);
    for (char **line = lines; *line && **line; line++) {
        char *rest;
        struct command *command = command_at(g_ascii_strtoull(*line, &rest, 10));
        command->started_as = g_ascii_strtoll(rest, NULL, 10);
        ck_assert_msg(++command->starts == 1, "started twice: %s", *line);
    }
}

static void assert_each_promise_is_kept(void)
{
    read_starts();
    unsigned promised = 0;
    for (guint i = 0; i < commands->len; i++) {
        const struct command *command = command_at(i);
        promised += command->promised_run != 0;
        if (command->promised_run)
            ck_assert_int_eq(command->started_as, command->promised_run);
    }
    ck_assert_uint_gt(promised, 0);
}

static int compare_numbers(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

/* The number on each line, in rising order. */
static GArray *read_ledger(const char *name)
{
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(int64_t));
    g_auto(GStrv) lines = g_strsplit(rig_read(rig, name), "\n", -1);
    for (char **line = lines; *line && **line; line++) {
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(*line, NULL);
        int64_t number = time ? g_date_time_to_unix(time) : g_ascii_strtoll(*line, NULL, 10);
        g_array_append_val(numbers, number);
    }
    g_array_sort(numbers, compare_numbers);
    ck_assert_uint_gt(numbers->len, 0);
    return numbers;
}

#define NUMBER_AT(numbers, i) g_array_index((numbers), int64_t, (i))

static void assert_each_second_ran_once(void)
{
    g_autoptr(GArray) due = read_ledger("due");
    for (guint i = 1; i < due->len; i++)
        ck_assert_int_eq(NUMBER_AT(due, i), NUMBER_AT(due, i - 1) + 1);
}

static void assert_each_parent_is_once_in(const char *name)
{
    g_autoptr(GArray) parents = read_ledger("parents");
    g_autoptr(GArray) children = read_ledger(name);
    for (guint i = 0; i < MIN(parents->len, children->len); i++) {
        ck_assert(i == 0 || NUMBER_AT(parents, i) != NUMBER_AT(parents, i - 1));
        ck_assert_int_eq(NUMBER_AT(children, i), NUMBER_AT(parents, i));
    }
    ck_assert_uint_eq(children->len, parents->len);
}

/* The last submission cannot be cut off, so even a very slow machine has a promise to check. */
static void let_everything_end(void)
{
    if (!rig->daemon)
        rig_start(rig);
    for (int i = 0; i < CLIENTS; i++)
        if (clients[i].program)
            note_answer(&clients[i]);
    submit(&clients[0]);
    note_answer(&clients[0]);
    WAIT_UNTIL(*rig_read(rig, "due") && *rig_read(rig, "parents"));
    rig_ctl_ok(rig, "pause", "parent");
    WAIT_UNTIL(!strstr(rig_ctl_ok(rig, "runs", "--json"), "\"task\""));
}

START_TEST(no_run_starts_twice_vanishes_or_is_lost)
{
    unsigned rounds = setting("KILL_ROUNDS", 20);
    dice = g_rand_new_with_seed(setting("KILL_SEED", 1));
    commands = g_array_new(FALSE, TRUE, sizeof(struct command));
    write_config();
    for (unsigned round = 0; round < rounds; round++)
        live_and_go();
    let_everything_end();
    ck_assert_ptr_null(
        strstr(rig_ctl_ok(rig, "history", "--failed", "-n", "100000", "--json"), "\"lost\""));
    rig_stop(rig);

    ck_assert_uint_eq(rig_count(rig, "result=lost"), 0);
    assert_each_promise_is_kept();
    assert_each_second_ran_once();
    assert_each_parent_is_once_in("try1");
    assert_each_parent_is_once_in("try2");
    printf("%u kills and restarts; %zu submitted runs, %zu due times, %zu chains\n", rounds,
           count_lines(rig_read(rig, "starts")), count_lines(rig_read(rig, "due")),
           count_lines(rig_read(rig, "parents")));
    g_array_unref(commands);
    g_rand_free(dice);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("crash", &tests);
    tcase_set_timeout(tests, 120 + setting("KILL_ROUNDS", 0));
    tcase_add_test(tests, no_run_starts_twice_vanishes_or_is_lost);
    return suite;
}
