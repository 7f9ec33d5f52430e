/* What simulate predicts is what a real daemon does.
 *
 * Every time in a case is a whole number of steps. Both logs are reduced to what happened in which
 * step, and must then be equal. A real run that differs is repeated with longer steps only if its
 * own log shows that the machine stalled. */
#include "base/text.h"
#include "support/rig.h"
#include "support/suite.h"

#include <inttypes.h>
#include <stdio.h>

enum { FIRST_STEP_MS = 150, LAST_STEP_MS = 2400, JOBS_MAX = 30, RANDOM_CASES = 8 };

/* A run that queues shows its due time only when it starts, which may be after the case ends. */
enum { RANDOM_STEPS = 16, LOOK_AHEAD = 4 * RANDOM_STEPS };

struct job {
    const char *schedule; /* "delay", "fixed_rate", "fixed_delay", or NULL */
    int first, period, duration, timeout;
    const char *keys;
    bool fails_third;
};

struct trial {
    char pool[160];
    int keep_alive, steps;
    struct job jobs[JOBS_MAX];
    int job_count, first_number;
    bool has_ties; /* a run ends as another is due, so which due times are skipped is open */
    const char *starts, *drops; /* as the scenario gives them: "STEP:TASK ..."; NULL: any */

    int step_ms;
    struct rig *rig;
};

static void append_steps(GString *text, const struct trial *trial, const char *key, int steps)
{
    if (steps)
        g_string_append_printf(text, " %s = \"%dms\";", key, steps * trial->step_ms);
}

static void append_job(GString *text, const struct trial *trial, int index)
{
    const struct job *job = &trial->jobs[index];
    g_string_append_printf(text, "{ name = \"%d\"; pool = \"p\"; command = \"%ssleep %.3f%s\"; %s",
                           trial->first_number + index, job->fails_third ? "" : "exec ",
                           job->duration * trial->step_ms / 1000.0,
                           job->fails_third ? "; test $TPOOLD_RUN != 3" : "",
                           job->keys ? job->keys : "");
    append_steps(text, trial, job->period ? "initial_delay" : "delay", job->first);
    append_steps(text, trial, job->schedule, job->period);
    append_steps(text, trial, "timeout", job->timeout);
    g_string_append(text, " },\n");
}

static void set_up(struct trial *trial, int step_ms)
{
    trial->step_ms = step_ms;
    g_autoptr(GString) text = g_string_new("stop_timeout = \"1ms\"; pools = ({ name = \"p\"; ");
    g_string_append(text, trial->pool);
    append_steps(text, trial, "keep_alive", trial->keep_alive);
    g_string_append(text, " });\ntasks = (\n");
    for (int i = 0; i < trial->job_count; i++)
        append_job(text, trial, i);
    g_string_append(text, "{ name = \"end\"; exec = [\"true\"];");
    append_steps(text, trial, "delay", trial->steps + 1);
    rig_config(trial->rig, "%s });", text->str);
}

static json_t *predict(const struct trial *trial, int steps)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *span = g_strdup_printf("--for=%dms", steps * trial->step_ms);
    add_strings(builder, STRING_LIST("simulate", "--json", "-c", trial->rig->config, "--state-dir",
                                     trial->rig->dir, span));
    for (int i = 0; i < trial->job_count; i++) {
        int number = trial->first_number + i, ms = trial->jobs[i].duration * trial->step_ms;
        g_autofree char *duration = g_strdup_printf("--duration=%d=%dms", number, ms);
        g_autofree char *failure = g_strdup_printf("--fail=%d=3", number);
        add_strings(builder, STRING_LIST(duration, trial->jobs[i].fails_third ? failure : NULL));
    }
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    struct program *simulate = rig_ctl_run(trial->rig, NULL, (const char *const *)arguments);
    ck_assert_msg(simulate->status <= 1 && *simulate->out, "%s", simulate->err);

    g_auto(GStrv) lines = g_strsplit(g_strchomp(simulate->out), "\n", -1);
    g_autofree char *items = g_strjoinv(",", lines);
    g_autofree char *array = g_strconcat("[", items, "]", NULL);
    return rig_parse(trial->rig, array);
}

static int64_t number(const json_t *event, const char *field)
{
    return json_integer_value(json_object_get(event, field));
}

static bool is(const json_t *event, const char *field, const char *value)
{
    return g_strcmp0(json_string_value(json_object_get(event, field)), value) == 0;
}

/* The earliest due time, which every case has in step 1. */
static int64_t origin_of(const struct trial *trial, const json_t *events)
{
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < json_array_size(events); i++)
        if (number(json_array_get(events, i), "scheduled_usec"))
            earliest = MIN(earliest, number(json_array_get(events, i), "scheduled_usec"));
    return earliest - trial->step_ms * 1000;
}

/* The two clocks that a daemon reads may differ by a hair. */
static int64_t since(int64_t origin, const json_t *event)
{
    return number(event, "time_usec") - origin + 1000;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char *describe(const json_t *event, int64_t step)
{
    static const char *const fields[] = { "task",   "event",     "attempt", "result",
                                          "reason", "policy",    "dropped", "pool_size",
                                          "active", "completed", "queued" };
    json_auto_t *facts = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        json_array_append(facts, json_object_get(event, fields[i]));
    g_autofree char *text = json_dumps(facts, JSON_COMPACT);
    return g_strdup_printf("%02" PRId64 "%s", step, text);
}

static char *reduce(const struct trial *trial, const json_t *events)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) threads = g_hash_table_new(g_str_hash, g_str_equal);
    int64_t origin = origin_of(trial, events);
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        int64_t step = since(origin, event) / (trial->step_ms * 1000);
        if (!json_object_get(event, "task") || step >= trial->steps ||
            (trial->has_ties && is(event, "event", "skipped")))
            continue;
        g_ptr_array_add(lines, describe(event, step));
        if (is(event, "event", "started"))
            g_hash_table_add(threads, (char *)field_text(event, "thread"));
    }
    g_ptr_array_sort(lines, by_text);
    g_ptr_array_add(lines, g_strdup_printf("on %u threads", g_hash_table_size(threads)));
    g_ptr_array_add(lines, NULL);
    return g_strjoinv("\n", (char **)lines->pdata);
}

/* How long after its cause an event came, by the real log alone. */
static int64_t lag_of(const struct trial *trial, const json_t *event, int64_t last_end)
{
    if (is(event, "event", "finished") && !is(event, "task", "end")) {
        long index = strtol(field_text(event, "task"), NULL, 10) - trial->first_number;
        const struct job *job = &trial->jobs[index];
        int steps = job->timeout ? MIN(job->timeout, job->duration) : job->duration;
        return number(event, "duration_usec") - (int64_t)steps * trial->step_ms * 1000;
    }
    int64_t due = number(event, "scheduled_usec");
    if (!due || is(event, "policy", "discard_oldest"))
        return 0;
    return number(event, "time_usec") - MAX(due, last_end);
}

static int64_t worst_stall(const struct trial *trial, const json_t *events)
{
    int64_t origin = origin_of(trial, events), worst = 0, last_end = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (!json_object_get(event, "task"))
            continue;
        int64_t lag = lag_of(trial, event, last_end);
        int64_t off_step = since(origin, event) % (trial->step_ms * 1000);
        worst = MAX(worst, MAX(lag, off_step));
        if (is(event, "event", "finished"))
            last_end = number(event, "time_usec");
    }
    return worst;
}

static void check_against_scenario(const struct trial *trial, const json_t *events)
{
    g_autoptr(GString) starts = g_string_new(NULL);
    g_autoptr(GString) drops = g_string_new(NULL);
    int64_t origin = origin_of(trial, events);
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        bool is_drop = json_is_true(json_object_get(event, "dropped"));
        GString *list = is_drop ? drops : starts;
        if (is_drop || is(event, "event", "started"))
            g_string_append_printf(list, "%s%" PRId64 ":%s", list->len ? " " : "",
                                   since(origin, event) / (trial->step_ms * 1000),
                                   field_text(event, "task"));
    }
    if (trial->starts)
        ck_assert_str_eq(starts->str, trial->starts);
    if (trial->drops)
        ck_assert_str_eq(drops->str, trial->drops);
}

/* Returns false if the run is spoilt by a stall. */
static bool judge(struct trial *trial)
{
    rig_wait(trial->rig, "event=started task=end");
    json_t *real = rig_find(trial->rig, "event~e"), *predicted = predict(trial, trial->steps);
    check_against_scenario(trial, predicted);
    g_autofree char *happened = reduce(trial, real);
    g_autofree char *expected = reduce(trial, predicted);
    if (g_str_equal(happened, expected))
        return true;

    int64_t stall = worst_stall(trial, real);
    if (stall > trial->step_ms * 1000 / 4 && trial->step_ms < LAST_STEP_MS) {
        fprintf(stderr, "a stall of %" PRId64 " us; trying again with longer steps\n", stall);
        return false;
    }
    fprintf(stderr, "%s\npredicted:\n%s\nreal:\n%s\n", rig_read(trial->rig, "tpoold.conf"),
            expected, happened);
    ck_abort_msg("the prediction is wrong; the worst stall was %" PRId64 " us", stall);
}

/* The daemons run side by side, as they mostly sleep. */
static void compare_all(struct trial *trials, size_t count)
{
    g_autofree bool *done = g_new0(bool, count);
    for (int step_ms = FIRST_STEP_MS; step_ms <= LAST_STEP_MS; step_ms *= 2) {
        for (size_t i = 0; i < count; i++) {
            if (!done[i]) {
                trials[i].rig = rig_new();
                set_up(&trials[i], step_ms);
                rig_start(trials[i].rig);
            }
        }
        for (size_t i = 0; i < count; i++) {
            if (!done[i]) {
                done[i] = judge(&trials[i]);
                rig_free(trials[i].rig);
            }
        }
    }
}

/* Tasks that are all due in step 1, and take one step. */
static struct trial burst(const char *pool, int first_number, int count, int steps,
                          const char *starts, const char *drops)
{
    struct trial trial = { .steps = steps,
                           .job_count = count,
                           .first_number = first_number,
                           .starts = starts,
                           .drops = drops };
    g_strlcpy(trial.pool, pool, sizeof trial.pool);
    for (int i = 0; i < count; i++)
        trial.jobs[i] = (struct job){ "delay", .first = 1, .duration = 1 };
    return trial;
}

static struct trial lone(struct job job, const char *starts)
{
    return (struct trial){ "threads = 2;", .steps = 9,       .jobs = { job },
                           .job_count = 1, .starts = starts, .drops = "" };
}

#define R1(policy) "core = 1; max = 1; queue_size = 1; on_reject = \"" policy "\";"
#define R2(policy) "core = 2; max = 5; queue_size = 3; on_reject = \"" policy "\";"

START_TEST(full_pools_reject_as_predicted)
{
    const char *two_to_nine = "1:2 1:3 1:4 1:5 1:6 1:7 1:8 1:9";
    struct trial trials[] = {
        burst(R1("abort"), 0, 10, 4, "1:0 2:1", two_to_nine),
        burst(R1("discard"), 0, 10, 4, "1:0 2:1", two_to_nine),
        burst(R1("discard_oldest"), 0, 10, 4, "1:0 2:9", "1:1 1:2 1:3 1:4 1:5 1:6 1:7 1:8"),
        burst(R1("caller_runs"), 0, 10, 4, "1:0 1:2 1:3 1:4 1:5 1:6 1:7 1:8 1:9 2:1", ""),
        burst(R2("abort"), 1, 9, 4, "1:1 1:2 1:6 1:7 1:8 2:3 2:4 2:5", "1:9"),
        burst(R2("discard_oldest"), 1, 9, 4, "1:1 1:2 1:6 1:7 1:8 2:4 2:5 2:9", "1:3"),
        burst("core = 2; max = 10; queue_size = 10; on_reject = \"grow\";", 1, 30, 4, NULL, ""),
    };
    compare_all(trials, G_N_ELEMENTS(trials));
}
END_TEST

START_TEST(presets_and_schedules_start_as_predicted)
{
    struct job third_fails = { "fixed_rate", 1, 2, 1, .fails_third = true };
    struct job stops = third_fails;
    stops.keys = "stop_after_failures = 1;";
    struct trial trials[] = {
        burst("type = \"single\";", 0, 10, 12, "1:0 2:1 3:2 4:3 5:4 6:5 7:6 8:7 9:8 10:9", ""),
        burst("type = \"fixed\"; threads = 5;", 0, 10, 4, "1:0 1:1 1:2 1:3 1:4 2:5 2:6 2:7 2:8 2:9",
              ""),
        burst("type = \"cached\";", 0, 11, 11, "1:0 1:1 1:2 1:3 1:4 1:5 1:6 1:7 1:8 1:9 9:10", ""),
        lone((struct job){ "fixed_rate", 1, 1, .duration = 2 }, "1:0 3:0 5:0 7:0"),
        lone((struct job){ "delay", 1, .duration = 1 }, "1:0"),
        lone((struct job){ "fixed_rate", 1, 2, .duration = 1 }, "1:0 3:0 5:0 7:0"),
        lone((struct job){ "fixed_delay", 1, 2, .duration = 1 }, "1:0 4:0 7:0"),
        lone(third_fails, "1:0 3:0 5:0 7:0"),
        lone(stops, "1:0 3:0 5:0"),
    };
    trials[2].keep_alive = 1;
    trials[2].jobs[10].first = 9;
    trials[3].has_ties = true;
    compare_all(trials, G_N_ELEMENTS(trials));
}
END_TEST

static struct job random_job(GRand *random)
{
    static const char *const keys[] = { "", "overlap = \"skip\";", "overlap = \"allow\";",
                                        "priority = 5;", "on_success = [\"0\"];" };
    static const char *const schedules[] = { "delay", "fixed_rate", "fixed_rate", "fixed_delay" };
    int kind = g_rand_int_range(random, 0, G_N_ELEMENTS(schedules));
    struct job job = { .schedule = schedules[kind] };
    job.first = 1 + 4 * g_rand_int_range(random, 0, 2);
    job.period = kind ? 4 * g_rand_int_range(random, 1, 4) : 0;
    job.duration = g_rand_int_range(random, 1, 11);
    job.keys = keys[g_rand_int_range(random, 0, G_N_ELEMENTS(keys))];
    if (job.duration > 3 && g_rand_int_range(random, 0, 3) == 0)
        job.timeout = 3;
    return job;
}

/* No run ends in a step in which another ends or falls due. Fixed delays drift in real life,
 * so they share their steps with nothing. */
static bool is_well_separated(struct trial *trial, bool *rejects)
{
    set_up(trial, FIRST_STEP_MS);
    const json_t *events = predict(trial, LOOK_AHEAD);
    int64_t origin = origin_of(trial, events), step_usec = trial->step_ms * 1000;
    int ends[LOOK_AHEAD] = { 0 };
    unsigned due[LOOK_AHEAD] = { 0 }; /* a bit for each job */
    unsigned drifting = 0;
    bool is_clear = true;
    *rejects = false;

    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (is(event, "task", "end") || !number(event, "scheduled_usec"))
            continue;
        long index = strtol(field_text(event, "task"), NULL, 10);
        int64_t step = since(origin, event) / step_usec;
        int64_t due_step = (number(event, "scheduled_usec") - origin) / step_usec;
        ends[step] += is(event, "event", "finished");
        due[due_step] |= trial->jobs[index].schedule ? 1U << index : 0;
        drifting |= g_strcmp0(trial->jobs[index].schedule, "fixed_delay") == 0 ? 1U << index : 0;
        *rejects |= is(event, "event", "rejected") && step < trial->steps;
    }
    for (int step = 2; step < trial->steps; step++)
        is_clear &= ends[step] + (due[step] != 0) <= 1 &&
                    !((due[step] & drifting) && (due[step] & (due[step] - 1)));
    return is_clear;
}

/* Adds tasks one at a time, and takes back each that causes a tie, until the pool rejects. */
static bool make_random_trial(struct trial *trial, GRand *random, const char *policy)
{
    g_autoptr(Rig) scratch = rig_new();
    *trial = (struct trial){
        .rig = scratch, .steps = RANDOM_STEPS, .jobs = { { .duration = 2 } }, .job_count = 1
    };
    int core = g_rand_int_range(random, 1, 3), max = g_rand_int_range(random, core, 4);
    int queue_size = g_rand_int_range(random, 1, 3), variant = g_rand_int_range(random, 0, 4);
    g_snprintf(trial->pool, sizeof trial->pool,
               "core = %d; max = %d; queue_size = %d; on_reject = \"%s\"; %s %s", core, max,
               queue_size, policy, variant & 1 ? "queue = \"priority\";" : "",
               variant & 2 ? "grow_first = true;" : "");

    for (int tries = 0; tries < JOBS_MAX - 1; tries++) {
        trial->jobs[trial->job_count++] = random_job(random);
        trial->jobs[1].first = 1;
        bool rejects;
        if (!is_well_separated(trial, &rejects))
            trial->job_count--;
        else if (rejects)
            return true;
    }
    return false;
}

START_TEST(random_configs_run_as_predicted)
{
    static const char *const policies[] = { "abort",       "discard", "discard_oldest",
                                            "caller_runs", "block",   "grow" };
    const char *seed = g_getenv("SEED");
    g_autoptr(GRand) random = g_rand_new_with_seed(seed ? strtoul(seed, NULL, 10) : 1);
    struct trial trials[RANDOM_CASES];
    for (size_t i = 0; i < RANDOM_CASES; i++)
        while (!make_random_trial(&trials[i], random, policies[i % G_N_ELEMENTS(policies)]))
            continue;
    compare_all(trials, RANDOM_CASES);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("reality");
    TCase *tests = tcase_create("reality");
    tcase_set_timeout(tests, 300);
    tcase_add_test(tests, full_pools_reject_as_predicted);
    tcase_add_test(tests, presets_and_schedules_start_as_predicted);
    tcase_add_test(tests, random_configs_run_as_predicted);
    suite_add_tcase(suite, tests);
    return suite;
}
