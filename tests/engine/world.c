#include "engine/world.h"

#include "config/load.h"
#include "control/reruns.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <stdlib.h>

struct world world;

static GPtrArray *keepsakes; /* what is handed to a test, freed when it ends */
static GStringChunk *interned;
static unsigned first_event_of_daemon;

static const char *intern(const char *text)
{
    return text ? g_string_chunk_insert_const(interned, text) : NULL;
}

static void *keep(void *memory)
{
    g_ptr_array_add(keepsakes, memory);
    return memory;
}

static const char *const *keep_list(const char *const *list)
{
    const char **copy = keep(g_new0(const char *, g_strv_length((char **)list) + 1));
    for (size_t i = 0; list[i]; i++)
        copy[i] = intern(list[i]);
    return copy;
}

static void record(G_GNUC_UNUSED void *context, const struct event *event)
{
    struct seen seen = { *event, event->time - world.origin, receipt_is_signed(event->receipt) };
    receipt_sign(event->receipt);
    seen.event.task = intern(event->task);
    seen.event.pool = intern(event->pool);
    seen.event.origin = intern(event->origin);
    seen.event.reason = intern(event->reason);
    seen.event.thread = intern(event->thread);
    seen.event.after = event->after ? keep_list(event->after) : NULL;
    seen.event.params = event->params ? keep_list(event->params) : NULL;
    seen.event.last_output = NULL;
    seen.event.count = MAX(event->count, 1);
    g_array_append_val(world.seen, seen);
}

static struct rehearsal_plan follow_script(G_GNUC_UNUSED void *context, const struct job *job)
{
    char *task = (char *)intern(job->task->name);
    int attempt = GPOINTER_TO_INT(g_hash_table_lookup(world.attempts, task)) + 1;
    g_hash_table_insert(world.attempts, task, GINT_TO_POINTER(attempt));
    if (job->spec->input) {
        size_t length;
        const char *input = g_bytes_get_data(job->spec->input, &length);
        g_hash_table_insert(world.inputs, task, keep(g_strndup(input, length)));
        if (world.overhear)
            world.overhear(task, g_hash_table_lookup(world.inputs, task));
    }

    bool is_mail = world.mail_script && g_str_equal(task, "@mail");
    char **argv = job->spec->argv;
    const char *script = is_mail              ? world.mail_script
                         : argv               ? argv[g_strv_length(argv) - 1]
                         : job->task->command ? job->task->command
                                              : "1s";
    g_auto(GStrv) words = g_strsplit(script, " ", -1);
    struct rehearsal_plan plan = { 0 };
    for (char **word = words; *word; word++) {
        char *error = NULL;
        if (g_str_equal(*word, "hang"))
            plan.duration = USEC_NEVER;
        else if (g_str_equal(*word, "fail"))
            plan.fails = true;
        else if (g_str_equal(*word, "deaf"))
            plan.ignores_term = true;
        else if (g_str_has_prefix(*word, "fail-on-"))
            plan.fails |= strtol(*word + strlen("fail-on-"), NULL, 10) == attempt;
        else if (g_str_has_prefix(*word, "say-"))
            plan.output = keep(g_strconcat(*word + 4, "\n", NULL));
        else if (!duration_parse(*word, &plan.duration, &error))
            ck_abort_msg("%s: %s", *word, error);
    }
    return plan;
}

static struct config *load(const char *text)
{
    world.config = keep(g_strdelimit(g_strdup(text), "'", '"'));
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_load_text("test.conf", world.config, strlen(world.config),
                                             &(struct load_options){ 0 }, &diagnostics);
    for (unsigned i = 0; !config && i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        ck_assert_msg(!diagnostic->is_error, "%s", diagnostic->text);
    }
    return config;
}

static bool call_back(G_GNUC_UNUSED void *context)
{
    return (!world.disk_is_slow && memory_store_answer(world.store, NULL)) ||
           (world.fleet && world.engine && world.fleet_answer());
}

static void make_engine(usec_t down_for)
{
    struct rehearsal_options options = {
        .wall = world.wall + down_for,
        .events = world.events,
        .store = memory_store_interface(world.store),
        .fleet = world.fleet,
        .boot = world.boot,
        .records = world.crashes + 1,
        .plan = follow_script,
        .answer = call_back,
    };
    struct config *config = load(world.config);
    char *error = NULL;
    if (world.rehearsal) {
        pass(down_for);
        rehearsal_add_engine(world.rehearsal, config, &error);
    } else {
        world.rehearsal = rehearsal_new(&options, config, &error);
    }
    ck_assert_pstr_eq(error, NULL);
    world.engine = rehearsal_engine(world.rehearsal);
    config_unref(config);
}

/* As the daemon does after a restart. */
static void start_before_commands(struct saved *saved, const GArray *found)
{
    struct saved early = *saved;
    g_autoptr(GArray) batches = early.batches =
        g_array_new(FALSE, FALSE, sizeof(struct saved_batch));
    for (unsigned i = 0; i < saved->batches->len; i++) {
        struct saved_batch batch = g_array_index(saved->batches, struct saved_batch, i);
        if (batch.commands->items->len)
            batch.commands = NULL;
        g_array_append_val(batches, batch);
    }
    engine_start(world.engine, &early, found);
    pass(world.commands_take);
    engine_add_commands(world.engine, saved);
}

void start_daemon(usec_t down_for)
{
    make_engine(down_for);
    first_event_of_daemon = world.seen->len;
    struct saved saved = memory_store_load(world.store);
    g_autoptr(GArray) found =
        rehearsed_runner_found(rehearsal_runner(world.rehearsal), saved.marks.last_end);
    if (saved.marks.restarted_at && !engine_needs_commands(&saved, found))
        start_before_commands(&saved, found);
    else
        engine_start(world.engine, &saved, found);
    saved_clear(&saved);
    pass(0);
}

void begin_at(const char *time, const char *config)
{
    g_autoptr(GDateTime) start = g_date_time_new_from_iso8601(time, NULL);
    world.origin = world.wall = g_date_time_to_unix(start) * USEC_SEC;
    world.config = config;
    start_daemon(0);
}

void begin(const char *config)
{
    begin_at("2026-06-01T00:00:00Z", config);
}

void pass(usec_t span)
{
    rehearsal_run_for(world.rehearsal, span);
}

void freeze(usec_t span)
{
    rehearsal_freeze_for(world.rehearsal, span);
    pass(0);
}

void step_clock(usec_t step)
{
    world.origin += step;
    rehearsal_step_wall_clock(world.rehearsal, step);
    pass(0);
}

const char *reload(const char *text)
{
    struct config *config = load(text);
    char *error = NULL;
    g_autoptr(GPtrArray) changes = engine_reload(world.engine, config, false, &error);
    ck_assert_msg(changes, "%s", error);
    config_unref(config);
    pass(0);
    g_ptr_array_add(changes, NULL);
    return keep(g_strjoinv("; ", (char **)changes->pdata));
}

void kill_daemon(void)
{
    check_books();
    rehearsal_drop_engine(world.rehearsal);
    world.engine = NULL;
    memory_store_abandon(world.store);
}

void crash_daemon(void)
{
    kill_daemon();
    world.wall = rehearsal_wall(world.rehearsal);
    world.crashes++;
    g_clear_pointer(&world.rehearsal, rehearsal_free);
}

static void await_end_of_daemon(void)
{
    world.disk_is_slow = false;
    pass(0);
    while (!rehearsal_has_stopped(world.rehearsal))
        pass(USEC_SEC);
}

void stop_daemon(void)
{
    engine_stop(world.engine);
    await_end_of_daemon();
    crash_daemon();
}

void restart_daemon(void)
{
    engine_restart(world.engine, false);
    await_end_of_daemon();
    kill_daemon();
}

static void on_answer(void *context, const struct request_result *result)
{
    struct request_result *answer = context;
    ck_assert_int_eq((int)answer->status, -1);
    *answer = *result;
    answer->error = keep(g_strdup(result->error));
}

static struct request_result *new_answer(void)
{
    struct request_result *answer = keep(g_new0(struct request_result, 1));
    answer->status = (enum request_status) - 1;
    return answer;
}

size_t order_pause(struct pause_order order)
{
    g_autofree char *error = NULL;
    size_t count;
    order.origin = "tester";
    return engine_pause(world.engine, &order, &count, &error) ? count : 0;
}

bool set_task_paused(const char *name, bool paused)
{
    return order_pause((struct pause_order){ .task = name, .paused = paused });
}

bool set_pool_paused(const char *name, bool paused)
{
    return order_pause((struct pause_order){ .pool = name, .paused = paused });
}

struct request_result *run_by_hand(const char *task)
{
    struct request_result *answer = new_answer();
    engine_run_task(world.engine, task, NULL, "tester", on_answer, answer);
    pass(0);
    return answer;
}

struct request_result *submit(const char *scripts, struct order order)
{
    struct submission *submission = submission_new();
    submission->pool = g_strdup(order.pool);
    submission->origin = g_strdup("tester");
    submission->is_batch = order.batch;
    submission->fail_fast = order.fail_fast;
    submission->priority = order.priority;
    submission->timeout = order.timeout;
    submission->delay = order.delay;

    g_auto(GStrv) each = g_strsplit(scripts, ",", -1);
    struct command_list *commands = command_list_new();
    for (char **script = each; *script; script++)
        command_list_add_argv(commands, submission, 0, 1, (char *[]){ *script, NULL });

    struct request_result *answer = new_answer();
    usec_t not_before = order.delay ? rehearsal_wall(world.rehearsal) + order.delay : order.at;
    g_autoptr(GArray) parents = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (order.after) {
        g_array_append_val(parents, order.after);
        submission->after = g_new0(char *, 2);
        submission->after[0] = g_strdup_printf("%" PRIu64, order.after);
    }
    submission->retries = order.retries;
    engine_submit(world.engine, submission, commands, not_before, parents, on_answer, answer);
    if (order.store_error)
        memory_store_answer(world.store, order.store_error);
    pass(0);
    return answer;
}

static int compare_numbers(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

struct request_result *retry_run(uint64_t id)
{
    g_autoptr(GTree) latest = g_tree_new(compare_numbers);
    uint64_t flow = id;
    for (unsigned i = 0; i < world.seen->len; i++) {
        const struct event *event = &g_array_index(world.seen, struct seen, i).event;
        flow = event->run == id && event->flow ? event->flow : flow;
    }
    for (unsigned i = 0; i < world.seen->len; i++) {
        struct event *event = &g_array_index(world.seen, struct seen, i).event;
        if (event->ends_run && (event->run == flow || event->flow == flow))
            g_tree_replace(latest, GSIZE_TO_POINTER(event->run), event);
    }
    g_autoptr(GPtrArray) events = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(latest); node; node = g_tree_node_next(node))
        g_ptr_array_add(events, g_tree_node_value(node));

    g_autoptr(GArray) runs = flow_runs_to_retry(events, id, "tester");
    struct request_result *answer = runs ? new_answer() : NULL;
    if (runs)
        engine_retry_flow(world.engine, flow, runs, on_answer, answer);
    pass(0);
    return answer;
}

struct request_result *backfill(const char *task, unsigned count)
{
    g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(usec_t));
    for (usec_t time = world.origin - HOURS(count); time < world.origin; time += HOURS(1))
        g_array_append_val(times, time);
    struct request_result *answer = new_answer();
    engine_backfill(world.engine, task, NULL, times, "tester", on_answer, answer);
    pass(0);
    return answer;
}

struct request_result *retry_failed(void)
{
    memory_store_flush(world.store);
    struct saved_batch failed = memory_store_failed(world.store);
    struct request_result *answer = new_answer();
    engine_retry(world.engine, &failed, NULL, on_answer, answer);
    saved_batch_clear(&failed);
    pass(0);
    return answer;
}

static void append_field(GString *out, const struct seen *seen, char letter)
{
    const struct event *e = &seen->event;
    int second = (int)(e->time / USEC_SEC % 86400);
    const uint64_t numbers[] = { e->run, e->count, e->dropped, e->attempt, e->blocked_by };
    const char *const texts[] = {
        e->task,
        e->kind == EVENT_FINISHED ? run_result_names[e->result] : e->reason,
        reject_policy_names[e->policy],
        e->thread,
        e->origin,
        e->pool,
    };
    const char *number_letters = "icdab", *text_letters = "nrphoP";
    const char *number = strchr(number_letters, letter), *text = strchr(text_letters, letter);

    if (number)
        g_string_append_printf(out, "%" PRIu64, numbers[number - number_letters]);
    else if (text)
        g_string_append(out, texts[text - text_letters]);
    else if (letter == 'w')
        g_string_append_printf(out, "%02d:%02d:%02d", second / 3600, second / 60 % 60, second % 60);
    else if (letter == 's')
        g_string_append_printf(out, "%" PRIu64 "/%" PRIu64 "/%" PRIu64 "/%" PRIu64, e->pool_size,
                               e->active, e->queued, e->completed);
    else
        g_string_append_printf(out, "%.10g", (double)(letter == 'l' ? e->late : seen->at) / 1e6);
}

static bool matches(const struct seen *seen, enum event_kind kind, const char *task)
{
    return seen->event.kind == kind && (!task || g_strcmp0(task, seen->event.task) == 0);
}

const char *trace(enum event_kind kind, const char *task, const char *format)
{
    GString *out = g_string_new(NULL);
    for (unsigned i = 0; i < world.seen->len; i++) {
        const struct seen *seen = &g_array_index(world.seen, struct seen, i);
        if (!matches(seen, kind, task) || seen->is_repeat)
            continue;
        if (out->len)
            g_string_append_c(out, ' ');
        for (const char *c = format; *c; c++)
            *c == '%' ? append_field(out, seen, *++c) : (void)g_string_append_c(out, *c);
    }
    return keep(g_string_free(out, FALSE));
}

static uint64_t count_from(unsigned first, enum event_kind kind, const char *task)
{
    uint64_t count = 0;
    for (unsigned i = first; i < world.seen->len; i++) {
        const struct seen *seen = &g_array_index(world.seen, struct seen, i);
        count += matches(seen, kind, task) ? seen->event.count : 0;
    }
    return count;
}

uint64_t count_of(enum event_kind kind, const char *task)
{
    return count_from(0, kind, task);
}

struct pool_view pool_named(const char *name)
{
    g_autoptr(GArray) pools = engine_pools(world.engine);
    struct pool_view found = { 0 };
    for (unsigned i = 0; i < pools->len; i++)
        if (g_str_equal(g_array_index(pools, struct pool_view, i).name, name))
            found = g_array_index(pools, struct pool_view, i);
    found.name = found.name ? (char *)name : NULL;
    return found;
}

void check_books(void)
{
    struct status_view status;
    engine_status(world.engine, &status);
    const struct run_counts *counts = &status.counts;
    uint64_t finished = 0;
    for (int result = 0; result < FINISHED_RESULT_COUNT; result++)
        finished += counts->finished[result];

    ck_assert_uint_eq(counts->due, finished - counts->retried + counts->dropped + counts->skipped +
                                       counts->missed + counts->unfinished);
    ck_assert_uint_eq(counts->started, count_from(first_event_of_daemon, EVENT_STARTED, NULL));
    ck_assert_uint_eq(finished, count_from(first_event_of_daemon, EVENT_FINISHED, NULL));
    ck_assert_uint_eq(counts->rejected, count_from(first_event_of_daemon, EVENT_REJECTED, NULL));
    ck_assert_uint_eq(counts->skipped, count_from(first_event_of_daemon, EVENT_SKIPPED, NULL));
    ck_assert_uint_eq(counts->missed, count_from(first_event_of_daemon, EVENT_MISSED, NULL));

    g_autoptr(GArray) runs = engine_runs(world.engine, 0);
    for (unsigned i = 0; i < runs->len; i++)
        ck_assert(engine_unfinished(world.engine, g_array_index(runs, struct run_view, i).id));
    ck_assert_uint_eq(counts->unfinished, runs->len);
}

static void set_up(void)
{
    keepsakes = g_ptr_array_new_with_free_func(g_free);
    interned = g_string_chunk_new(4096);
    world = (struct world){
        .store = memory_store_new(),
        .events = event_bus_new(),
        .seen = g_array_new(FALSE, FALSE, sizeof(struct seen)),
        .attempts = g_hash_table_new(g_str_hash, g_str_equal),
        .inputs = g_hash_table_new(g_str_hash, g_str_equal),
        .boot = 1,
    };
    event_bus_add(world.events, record, NULL);
}

static void tear_down(void)
{
    if (world.rehearsal)
        crash_daemon();
    g_hash_table_unref(world.inputs);
    g_hash_table_unref(world.attempts);
    g_array_unref(world.seen);
    event_bus_free(world.events);
    memory_store_free(world.store);
    g_string_chunk_free(interned);
    g_ptr_array_unref(keepsakes);
}

TCase *world_case(Suite *suite)
{
    TCase *tests = tcase_create("virtual clock");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    suite_add_tcase(suite, tests);
    return tests;
}
