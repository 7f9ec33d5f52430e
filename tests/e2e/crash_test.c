/* kill -9 at seeded random moments during submissions and reloads: no run that was acknowledged
 * vanishes, and none starts twice. KILL_ROUNDS and KILL_SEED choose a longer or another test.
 *
 * Each submitted command has a number of its own, and appends it and its run's id to a file. */
#include "e2e/fixture.h"

#include <stdio.h>

enum { WORKERS = 2, CLIENTS = 3, BATCH_SIZE = 5, LONGEST_LIFE_USEC = 200000 };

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
    rig_config(rig,
               "pools = ({ name = \"submitted\"; core = %d; queue_size = %d;"
               "on_reject = \"block\"; }); tasks = ("
               "{ name = \"t%d\"; fixed_rate = \"50ms\"; exec = [\"true\"]; },"
               "{ name = \"cron\"; cron = \"* * * * * *\";"
               "command = \"echo $TPOOLD_SCHEDULED >>@DIR@/due\"; });",
               g_rand_int_range(dice, 1, WORKERS + 1), g_rand_int_range(dice, 1, 20),
               g_rand_int_range(dice, 0, 3));
}

static void submit(struct client *client)
{
    client->is_batch = g_rand_int_range(dice, 0, 4) == 0;
    client->first_command = commands->len;
    g_autoptr(GString) lines = g_string_new(NULL);
    for (int i = 0; i < (client->is_batch ? BATCH_SIZE : 1); i++) {
        g_string_append_printf(lines, "echo %u $TPOOLD_RUN >>starts\n", commands->len);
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

static void live_and_die(void)
{
    /* Some daemons die while they are still starting. */
    (g_rand_int_range(dice, 0, 5) ? rig_start : rig_launch)(rig);
    bool takes_signals = rig_ctl(rig, "status")->status == 0;

    struct client clients[CLIENTS] = { 0 };
    int64_t death = g_get_monotonic_time() + g_rand_int_range(dice, 0, LONGEST_LIFE_USEC);
    for (; g_get_monotonic_time() < death; g_usleep(g_rand_int_range(dice, 0, 2000))) {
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
    rig_kill(rig);
    for (int i = 0; i < CLIENTS; i++)
        if (clients[i].program)
            note_answer(&clients[i]);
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

static bool is_lost(const json_t *failures, int64_t run)
{
    for (size_t i = 0; i < json_array_size(failures); i++) {
        const json_t *failure = json_array_get(failures, i);
        if (json_integer_value(json_object_get(failure, "run")) == run)
            return g_str_equal(field_text(failure, "result"), "lost");
    }
    return false;
}

static void assert_no_due_time_ran_twice(void)
{
    g_auto(GStrv) times = g_strsplit(rig_read(rig, "due"), "\n", -1);
    for (char **time = times; *time; time++)
        ck_assert_msg(!g_strv_contains((const char *const *)time + 1, *time), "twice: %s", *time);
}

START_TEST(no_acknowledged_run_vanishes_or_starts_twice)
{
    unsigned rounds = setting("KILL_ROUNDS", 12);
    dice = g_rand_new_with_seed(setting("KILL_SEED", 1));
    commands = g_array_new(FALSE, TRUE, sizeof(struct command));
    write_config();
    for (unsigned round = 0; round < rounds; round++)
        live_and_die();

    /* This one cannot be cut off, so that even a very slow machine has a promise to check. */
    rig_start(rig);
    struct client last;
    submit(&last);
    note_answer(&last);
    WAIT_UNTIL(!strstr(rig_ctl_ok(rig, "runs", "--json"), "\"submitted\""));
    json_t *failures = rig_ctl_json(rig, "history", "--failed", "-n", "100000");
    rig_stop(rig);

    read_starts();
    unsigned promised = 0, lost_unstarted = 0;
    for (guint i = 0; i < commands->len; i++) {
        const struct command *command = command_at(i);
        int64_t run = command->promised_run;
        promised += run != 0;
        if (run && command->starts)
            ck_assert_int_eq(command->started_as, run);
        if (run && !command->starts) {
            ck_assert_msg(is_lost(failures, run), "run %" PRId64 " vanished", run);
            lost_unstarted++;
        }
    }
    printf("%u kills; %u runs acknowledged; %u lost between their record and their start\n", rounds,
           promised, lost_unstarted);
    ck_assert_uint_gt(promised, 0);
    ck_assert_uint_le(lost_unstarted, rounds * WORKERS);
    assert_no_due_time_ran_twice();
    g_array_unref(commands);
    g_rand_free(dice);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("crash", &tests);
    tcase_set_timeout(tests, 120 + setting("KILL_ROUNDS", 0));
    tcase_add_test(tests, no_acknowledged_run_vanishes_or_starts_twice);
    return suite;
}
