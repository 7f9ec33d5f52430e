#include "base/text.h"
#include "ctl/arguments.h"
#include "ctl/batch_input.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/launch.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *pool, *priority, *delay, *at, *timeout, *retries, *name, **after;
static char **exported;
static gboolean waits, output, is_batch, fail_fast;

static bool set_after(json_t *request)
{
    if (!after || !check_runs(after))
        return !after;
    json_t *ids = json_array();
    for (char **id = after; *id; id++)
        json_array_append_new(ids, json_integer(g_ascii_strtoll(*id, NULL, 10)));
    json_object_set_new(request, "after", ids);
    return true;
}

static bool set_options(json_t *request)
{
    wire_set_text(request, "name", name);
    wire_set_text(request, "pool", pool);
    wire_set_flag(request, "fail_fast", fail_fast);
    wire_set_flag(request, "wait", waits || output);
    wire_set_flag(request, "output", output || (waits && !is_batch));
    return set_number(request, "priority", "--priority", priority, INT_MIN, INT_MAX) &&
           set_duration(request, "delay_usec", "--delay", delay) &&
           set_time(request, "at_usec", "--at", at) &&
           set_duration(request, "timeout_usec", "--timeout", timeout) &&
           set_number(request, "retries", "--retries", retries, 0, INT_MAX) && set_after(request);
}

static const char *find_misuse(const json_t *request, char **arguments)
{
    if (is_batch && arguments[0])
        return "--batch reads its commands from standard input, and takes none here";
    if (!is_batch && !arguments[0])
        return "submit needs a command, or --batch";
    FOR_EACH_STRING (variable, exported)
        if (strchr(*variable, '=') || !getenv(*variable))
            return "--export takes the name of a variable that is set";
    if (fail_fast && !is_batch)
        return "--fail-fast is for --batch";
    if (delay && at)
        return "give --delay or --at, not both";
    /* The minute under way still counts as now. */
    if (at && wire_number(request, "at_usec") < g_get_real_time() - USEC_MIN)
        return "--at: that time has passed";
    return NULL;
}

static bool set_surroundings(json_t *request)
{
    g_autofree char *directory = getcwd(NULL, 0);
    if (!directory) {
        command_fail("cannot tell the current directory: %s", g_strerror(errno));
        return false;
    }
    json_object_set_new(request, "directory", wire_from_bytes(directory, -1));

    if (exported)
        json_object_set_new(request, "export", wire_from_strv((const char *const *)exported));
    json_t *env = json_array();
    for (char **entry = environ; *entry; entry++)
        if (strchr(*entry, '='))
            json_array_append_new(env, wire_from_bytes(*entry, -1));
    json_object_set_new(request, "env", env);

    mode_t mask = umask(0);
    umask(mask);
    wire_set_number(request, "umask", mask);
    return true;
}

static int submit_batch(json_t *request)
{
    if (isatty(STDIN_FILENO))
        command_warn("reading one command a line; end with Ctrl-D");
    g_autofree char *error = NULL;
    g_autoptr(json_t) commands = batch_read(stdin, &error);
    if (!commands)
        return command_fail("nothing was submitted: %s", error);
    if (json_array_size(commands) == 0)
        return command_fail("nothing was submitted: standard input holds no commands");
    json_t *whole = json_copy(request);
    json_object_set_new(whole, "commands", g_steal_pointer(&commands));
    return launch_one(whole);
}

static int submit(char **arguments)
{
    g_autoptr(json_t) request = client_request("submit");
    if (!set_options(request))
        return EXIT_USAGE;
    const char *misuse = find_misuse(request, arguments);
    if (misuse)
        return command_usage("%s", misuse);
    if (!set_surroundings(request))
        return EXIT_FAILURE;
    if (is_batch)
        return submit_batch(request);
    json_object_set_new(request, "argv", wire_from_strv((const char *const *)arguments));
    return launch_one(g_steal_pointer(&request));
}

static const GOptionEntry options[] = {
    TEXT_OPTION("pool", 'p', &pool, "POOL", "The pool to run in (submitted)"),
    TEXT_OPTION("priority", 0, &priority, "N", "Higher goes first in a priority queue (0)"),
    TEXT_OPTION("delay", 0, &delay, "DURATION", "Start no sooner than this from now: 10min"),
    TEXT_OPTION("at", 0, &at, "TIME", "Start no sooner than 23:00, or \"2027-03-01 09:00\""),
    TEXT_OPTION("timeout", 0, &timeout, "DURATION", "Stop a run that takes longer"),
    LIST_OPTION("after", 0, &after, "RUN", "Start only if that run or batch succeeds; repeatable"),
    TEXT_OPTION("retries", 0, &retries, "N", "Try a failed run again, up to N times"),
    TEXT_OPTION("name", 0, &name, "NAME", "What to call it in logs, lists and 'cancel'"),
    LIST_OPTION("export", 0, &exported, "NAME", "Pass this variable to a fleet pool; repeatable"),
    FLAG_OPTION("wait", 'w', &waits, "Show its output, and exit with its status"),
    FLAG_OPTION("batch", 0, &is_batch, "Read one shell command a line from standard input"),
    FLAG_OPTION("fail-fast", 0, &fail_fast, "Cancel the rest of a batch when one run fails"),
    FLAG_OPTION("output", 'o', &output, "Wait for a batch, and show its output too"),
    { 0 },
};

const struct command submit_command = {
    .name = "submit",
    .arguments = "[--] COMMAND...",
    .summary = "Run a command, or a batch of them, in a pool",
    .details = "It runs in your directory and environment, with no shell, and is on disk before\n"
               "its id is printed. For a batch, --wait shows progress and exits 1 if any failed.\n"
               "\n"
               "Examples:\n"
               "  tpoolctl submit --wait -- make -j4\n"
               "  tpoolctl submit --delay 2h -- sh -c 'df -h | mail root'\n"
               "  printf 'gzip %q\\n' *.log | tpoolctl submit --batch --wait",
    .max_arguments = -1,
    .options_end_at_command = true,
    .options = options,
    .run = submit,
};
