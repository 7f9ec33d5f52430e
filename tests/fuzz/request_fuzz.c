/* Control requests. Each input is what one client sends to a real server, whose engine is rehearsed
 * and so runs nothing. Whatever comes back must be lines of JSON, or of metrics. */
#include "config/load.h"
#include "control/server.h"
#include "control/wire.h"
#include "engine/rehearsal.h"
#include "output/outputs.h"
#include "store/database.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An input may leave its client waiting for a run, for good. */
#define QUIET_USEC (3 * USEC_MS)

static const char config_text[] =
    "pools = ({ name = \"io\"; core = 1; queue_size = 1; });"
    "tasks = ({ name = \"a\"; pool = \"io\"; overlap = \"allow\"; command = \"true\"; },"
    "  { name = \"b\"; cron = \"30 2 * * *\"; command = \"true\"; },"
    "  { name = \"c\"; fixed_rate = \"1h\"; initial_delay = \"1h\"; command = \"true\"; });";

static char *folder, *socket_path;
static struct config *config;
static struct event_bus *bus;
static struct outputs *outputs;
static struct database *database;

static struct rehearsal_plan run_until_stopped(void *context, const struct job *job)
{
    (void)context;
    (void)job;
    return (struct rehearsal_plan){ .duration = USEC_NEVER };
}

static void reload(void *context, bool dry_run, reload_done *done, void *request)
{
    (void)context;
    done(request, &(struct reload_outcome){ .error = dry_run ? NULL : "no reload here" });
}

/* So that no request reaches this host's spool. */
static bool is_cron(G_GNUC_UNUSED void *context)
{
    return false;
}

static bool restart(void *context, const char *origin, char **error)
{
    (void)context;
    *error = g_strdup_printf("no restart for %s", origin);
    return false;
}

static void tear_down(void)
{
    database_close(database);
    outputs_free(outputs);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_remove(path);
    }
    g_remove(folder);
}

static void set_up(void)
{
    char *error = NULL;
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct saved saved = { 0 };
    folder = g_dir_make_tmp("tpoold-fuzz-XXXXXX", NULL);
    socket_path = g_build_filename(folder, "control", NULL);
    config = config_load_text("fuzz.conf", config_text, strlen(config_text),
                              &(struct load_options){ 0 }, &diagnostics);
    bus = event_bus_new();
    outputs = outputs_new(folder, bus);
    database = database_open(folder, bus, outputs, &saved, &error);
    g_assert(config && database);
    saved_clear(&saved);
    atexit(tear_down);
}

static int send_input(const uint8_t *data, size_t size)
{
    char *error = NULL;
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    g_assert(wire_address(socket_path, &address, &error));
    g_assert(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    send(fd, data, size, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    return fd;
}

/* False once the server has hung up. */
static bool receive(int fd, GString *answers)
{
    char buffer[65536];
    ssize_t count;
    while ((count = read(fd, buffer, sizeof buffer)) > 0)
        g_string_append_len(answers, buffer, count);
    return count < 0 && errno == EAGAIN;
}

static void check_lines(const GString *answers)
{
    const char *line = answers->str;
    for (const char *end; (end = strchr(line, '\n')); line = end + 1) {
        if (*line == '#' || strncmp(line, "tpoold_", strlen("tpoold_")) == 0)
            continue;
        g_autoptr(json_t) object = json_loadb(line, end - line, 0, NULL);
        g_assert(json_is_object(object));
        g_assert(!json_object_get(object, "ok") ==
                 !!strncmp(line, WIRE_LAST_LINE, strlen(WIRE_LAST_LINE)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!folder)
        set_up();
    char *error = NULL;
    struct rehearsal_options rehearsed = {
        .wall = 1800000000 * USEC_SEC, .events = bus, .records = 1, .plan = run_until_stopped
    };
    struct rehearsal *rehearsal = rehearsal_new(&rehearsed, config, &error);
    struct engine *engine = rehearsal_engine(rehearsal);
    engine_start(engine, NULL, NULL);

    struct control_options options = { .engine = engine,
                                       .events = bus,
                                       .database = database,
                                       .outputs = outputs,
                                       .config_path = "/fuzz.conf",
                                       .reload = reload,
                                       .restart = restart,
                                       .is_cron = is_cron };
    struct control_server *server = control_server_new(socket_path, &error);
    g_assert(server && sd_event_new(&options.loop) >= 0);
    g_assert(control_server_start(server, &options, &error));

    g_autoptr(GString) answers = g_string_new(NULL);
    int fd = send_input(data, size);
    while (receive(fd, answers) && sd_event_run(options.loop, QUIET_USEC) > 0)
        continue;
    close(fd);
    check_lines(answers);

    engine_stop(engine);
    rehearsal_run_for(rehearsal, USEC_HOUR);
    control_server_free(server);
    rehearsal_free(rehearsal);
    sd_event_unref(options.loop);
    return 0;
}
