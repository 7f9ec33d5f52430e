#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/listing.h"

static gboolean is_test;
static char *cleared;

static void add_alert(void *table, json_t *alert)
{
    table_add_field(table, TONE_PLAIN, alert, "task");
    table_add_field(table, TONE_BAD, alert, "reason");
    table_take(table, TONE_PLAIN, style_relative(wire_number(alert, "since_usec")));
    table_add_field(table, TONE_PLAIN, alert, "count");
    table_add_field(table, TONE_PLAIN, alert, "text");
}

const struct list_view alerts_view = {
    .columns = (const struct column[]){ { .title = "ALERT" },
                                        { .title = "REASON" },
                                        { .title = "SINCE" },
                                        { "TIMES", .is_number = true },
                                        { "LATEST", .may_cut = true },
                                        { 0 } },
    .add_row = add_alert,
    .if_empty = "Nothing is wrong.",
};

/* Adds how the test's run has ended. */
static int await_test(json_t *test)
{
    json_t *request = client_request("wait");
    wire_set_number(request, "run", wire_number(test, "run"));
    g_autoptr(json_t) end = NULL;
    int status = client_call(request, &end);
    wire_set_flag(test, "sent", end && wire_number(end, "exit_code") == 0);
    wire_set_text(test, "message", wire_text(end, "message"));
    return status;
}

static void print_tests(const json_t *tests)
{
    struct table *table = table_new((const struct column[]){
        { .title = "ROUTE" }, { .title = "RESULT" }, { .title = "DETAIL" }, { 0 } });
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        bool is_sent = wire_flag(test, "sent");
        table_add_field(table, TONE_PLAIN, test, "route");
        table_add(table, is_sent ? TONE_GOOD : TONE_BAD, is_sent ? "sent" : "failed");
        table_add_field(table, TONE_PLAIN, test, "message");
    }
    table_finish(table, NULL);
}

static int test_routes(void)
{
    g_autoptr(json_t) tests = NULL;
    int status = client_list(client_request("test_alerts"), &tests);
    bool all_are_sent = true;
    for (size_t i = 0; status == EXIT_SUCCESS && i < json_array_size(tests); i++) {
        status = await_test(json_array_get(tests, i));
        all_are_sent &= wire_flag(json_array_get(tests, i), "sent");
    }
    if (status != EXIT_SUCCESS)
        return status;
    (common_options.json ? command_print_json : print_tests)(tests);
    return all_are_sent ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int clear_alert(void)
{
    json_t *request = client_request("clear_alert");
    wire_set_text(request, "task", cleared);
    return client_show(request, NULL);
}

static int alerts(G_GNUC_UNUSED char **arguments)
{
    if (is_test && cleared)
        return command_usage("--test does not go with --clear");
    if (is_test)
        return test_routes();
    return cleared ? clear_alert() : print_list(&alerts_view, client_request("alerts"));
}

const struct command alerts_command = {
    .name = "alerts",
    .summary = "List what is wrong now, or test how it is told",
    .options =
        (const GOptionEntry[]){
            FLAG_OPTION("test", 0, &is_test, "Send a test by each route, and say how it went"),
            TEXT_OPTION("clear", 0, &cleared, "ALERT", "End an alert, as if it had recovered"),
            { 0 } },
    .run = alerts,
};
