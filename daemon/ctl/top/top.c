/* tpoolctl top: its loop, which asks the daemon, reads keys and draws. */
#include "ctl/arguments.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/top/state.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

enum { ESCAPE_DELAY_MS = 50, REDRAW_MS = 1000 };

#define SHORTEST_INTERVAL (50 * USEC_MS)

static char *interval_option;
static volatile sig_atomic_t is_told_to_quit;

static void ask_for_refresh(struct top *top)
{
    bool reads_output = top->pager && top->pager->request;
    json_t *requests = reads_output
                           ? json_pack("{so}", "output", json_deep_copy(top->pager->request))
                           : board_requests(top->read_only, top->match->str);
    usec_t now = g_get_monotonic_time();
    top->refresh_at = now + top->interval;
    if (round_trip_send(TRIP_REFRESH, requests, g_strdup(top->match->str)))
        top->asked_at = now;
}

static void take_board(struct top *top, const struct round_trip *trip)
{
    const json_t *failure = board_failure(trip->answers);
    g_free(top->outage);
    top->outage = g_strdup(wire_text(failure, "message"));
    if (failure)
        return;
    board_free(top->board);
    top->board = board_new(trip->answers, trip->label);
    cursor_follow(top);
}

static void take_refresh(struct top *top, const struct round_trip *trip)
{
    const json_t *output = json_object_get(trip->requests, "output");
    top->asked_at = 0;
    if (!output)
        take_board(top, trip);
    else if (top->pager && json_equal(top->pager->request, output))
        pager_fill(top->pager, json_object_get(trip->answers, "output"));
}

static void take_outcome(struct top *top, const struct round_trip *trip)
{
    const json_t *answer = json_object_get(trip->answers, "action");
    if (wire_flag(answer, "ok"))
        top_notice(top, TONE_GOOD, "%s", trip->label);
    else
        top_notice(top, TONE_BAD, "%s", wire_text(answer, "message"));
    top->refresh_at = 0;
}

/* Returns false once the terminal has gone. */
static bool wait_for_news(const struct top *top, int trips)
{
    usec_t to_refresh = top->asked_at ? USEC_DAY : top->refresh_at - g_get_monotonic_time();
    struct pollfd watched[] = { { STDIN_FILENO, POLLIN, 0 }, { trips, POLLIN, 0 } };
    poll(watched, G_N_ELEMENTS(watched), (int)CLAMP(to_refresh / USEC_MS + 1, 0, REDRAW_MS));
    return !(watched[0].revents & (POLLHUP | POLLERR | POLLNVAL));
}

static void serve(struct top *top, int trips)
{
    do {
        for (struct round_trip *trip; (trip = round_trip_collect()); round_trip_free(trip))
            (trip->kind == TRIP_REFRESH ? take_refresh : take_outcome)(top, trip);
        wint_t key;
        for (int kind; !top->quits && (kind = get_wch(&key)) != ERR;)
            top_press(top, key, kind == KEY_CODE_YES);
        if (top->quits || is_told_to_quit)
            return;
        if (!top->asked_at && g_get_monotonic_time() >= top->refresh_at)
            ask_for_refresh(top);
        draw_screen(top);
    } while (wait_for_news(top, trips));
}

static void on_quit_signal(G_GNUC_UNUSED int signal)
{
    is_told_to_quit = true;
}

/* Before newterm(), which would put its own handlers there and exit from them. */
static void catch_quit_signals(void)
{
    struct sigaction action = { .sa_handler = on_quit_signal };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static SCREEN *open_screen(void)
{
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return NULL;
    if (!tigetstr("cup")) {
        endwin();
        delscreen(screen);
        return NULL;
    }
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    draw_prepare();
    return screen;
}

static void top_clear(struct top *top)
{
    top_drop_proposal(top);
    board_free(top->board);
    g_clear_pointer(&top->pager, pager_free);
    g_string_free(top->match, TRUE);
    g_free(top->cursor.key);
    g_free(top->outage);
    g_free(top->notice);
}

static int ask_access(bool *read_only)
{
    g_autoptr(json_t) daemon = NULL;
    int status = client_call(client_request("status"), &daemon);
    *read_only = g_strcmp0(wire_text(daemon, "access"), "read") == 0;
    return status;
}

static int run_screen(usec_t interval)
{
    /* As with any command, no daemon at the start is an error. Later it is news. */
    bool read_only;
    int status = ask_access(&read_only);
    if (status != EXIT_SUCCESS)
        return status;
    int trips = round_trips_open();
    if (trips < 0)
        return command_fail("cannot make a pipe: %s", g_strerror(errno));
    catch_quit_signals();
    SCREEN *screen = open_screen();
    if (!screen)
        return command_fail("this terminal cannot show a live screen; check $TERM");

    struct top top = { .interval = interval, .read_only = read_only, .match = g_string_new(NULL) };
    serve(&top, trips);
    endwin();
    delscreen(screen);
    top_clear(&top);
    return EXIT_SUCCESS;
}

/* Prints what the screen would be made from, once. */
static int print_json(void)
{
    bool read_only;
    int exit_status = ask_access(&read_only);
    if (exit_status != EXIT_SUCCESS)
        return exit_status;
    g_autoptr(json_t) requests = board_requests(read_only, "");
    g_autoptr(json_t) answers = ask_daemon(requests);

    g_autoptr(json_t) snapshot = json_object();
    const char *name;
    json_t *answer;
    json_object_foreach(answers, name, answer)
    {
        if (!wire_flag(answer, "ok"))
            return client_report(answer);
        json_object_set(snapshot, name, json_object_get(answer, "rows"));
    }
    json_t *status = json_object_get(answers, "status");
    json_object_del(status, "ok");
    json_object_del(status, "rows");
    json_object_set(snapshot, "status", status);
    command_print_json(snapshot);
    return EXIT_SUCCESS;
}

static int run(G_GNUC_UNUSED char **arguments)
{
    g_autoptr(json_t) given = json_object();
    if (!set_duration(given, "interval", "--interval", interval_option))
        return EXIT_USAGE;
    usec_t interval = interval_option ? wire_number(given, "interval") : USEC_SEC;
    if (interval < SHORTEST_INTERVAL)
        return command_usage("--interval must be at least 50ms");
    if (common_options.json)
        return print_json();
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return command_usage("top needs a terminal; --json prints the same facts once");
    return run_screen(interval);
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch and steer pools, runs and tasks, live",
    .details = "Press ? for the keys, and q to quit.",
    .options = (const GOptionEntry[]){ TEXT_OPTION("interval", 'd', &interval_option, "DURATION",
                                                   "Ask the daemon this often (1s)"),
                                       { 0 } },
    .run = run,
};
