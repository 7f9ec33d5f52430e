#include "fixture.h"

#include "support/program.h"

#include <signal.h>
#include <sys/resource.h>

struct outputs *outputs;
GString *logged;
size_t log_room;

static char *folder;
static struct event_bus *bus;

static void log_event(void *context, const struct event *event)
{
    (void)context;
    if (!log_room)
        return;
    log_room--;
    g_string_append_printf(logged, "%d %.*s%s\n", event->stream + 1, (int)event->line_length,
                           event->line, event->is_partial ? "+" : "");
    receipt_sign(event->receipt);
}

static void set_up(void)
{
    folder = g_dir_make_tmp("tpoold-output-XXXXXX", NULL);
    bus = event_bus_new();
    event_bus_add(bus, log_event, NULL);
    outputs = outputs_new(folder, bus);
    logged = g_string_new(NULL);
    log_room = SIZE_MAX;
    signal(SIGXFSZ, SIG_IGN);
}

static void tear_down(void)
{
    outputs_free(outputs);
    event_bus_free(bus);
    g_string_free(logged, TRUE);
    program_free(program_run(ARGV("rm", "-r", folder), NULL));
    g_free(folder);
}

Suite *output_suite(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *group = tcase_create(name);
    tcase_add_checked_fixture(group, set_up, tear_down);
    for (; *tests; tests++)
        tcase_add_test(group, *tests);
    suite_add_tcase(suite, group);
    return suite;
}

void limit_file_size(uint64_t size)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(size, limit.rlim_max);
    setrlimit(RLIMIT_FSIZE, &limit);
}
