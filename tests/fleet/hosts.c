#include "hosts.h"

#include <signal.h>

struct rig *shared, *hosts[HOSTS];
struct program *server;
char *server_dir;
const char *lease = "60s";

const char *sql(const char *statement)
{
    g_autoptr(Program) psql = program_run(
        ARGV("psql", "-XAtq", "-h", server_dir, "-U", "postgres", "-c", statement), NULL);
    return psql->status ? "" : g_string_chunk_insert(shared->strings, g_strchomp(psql->out));
}

void start_database(void)
{
    /* A slow disk must not make a lease lapse, and only the server crashes, never the host. */
    server =
        program_start(ARGV(SOURCE_DIR "/tests/fleet/postgres", server_dir, "--fsync=off"), NULL);
    WAIT_UNTIL(g_str_equal(sql("select 1"), "1"));
}

void stop_database(int signal)
{
    kill(server->pid, signal);
    program_wait(server);
    g_clear_pointer(&server, program_free);
}

void configure(struct rig *host, const char *settings, const char *more)
{
    g_autofree char *config =
        g_strdup_printf("fleet = { name = 'test'; lease = '%s'; postgres = '%s'; };\n"
                        "defaults = { scope = 'fleet'; env = ['SHARED=%s']; };\n%s\n",
                        lease, settings, shared->dir, more);
    g_autoptr(GString) text = g_string_new(g_strdelimit(config, "'", '"'));
    g_string_replace(text, "@USER@", g_get_user_name(), 0);
    rig_config(host, "%s", text->str);
}

void configure_all(const char *more)
{
    g_autofree char *settings =
        g_strdup_printf("host=%s user=postgres password=" PASSWORD, server_dir);
    for (int i = 0; i < HOSTS; i++)
        configure(hosts[i], settings, more);
}

void start_all(const char *config)
{
    start_database();
    configure_all(config);
    for (int i = 0; i < HOSTS; i++)
        rig_launch(hosts[i]);
    for (int i = 0; i < HOSTS; i++)
        rig_wait(hosts[i], "message~'joined fleet'");
}

size_t count_all(const char *match)
{
    size_t count = 0;
    for (int i = 0; i < HOSTS; i++)
        count += rig_count(hosts[i], "%s", match);
    return count;
}

void wait_for_more(size_t more, const char *match)
{
    size_t wanted = count_all(match) + more;
    WAIT_UNTIL(count_all(match) >= wanted);
}

struct rig *host_with(const char *match)
{
    for (int64_t deadline = wait_deadline(); wait_more(deadline);)
        for (int i = 0; i < HOSTS; i++)
            if (rig_count(hosts[i], "%s", match))
                return hosts[i];
    ck_abort_msg("no host logged %s", match);
    return NULL;
}

struct rig *host_of_rank(const char *task, int rank)
{
    g_autofree char *statement =
        g_strdup_printf("select (array_agg(host order by rank))[%d] from tpoold_offers"
                        " where task = '%s' and rank is not null having count(*) = %d",
                        rank + 1, task, HOSTS);
    const char *name;
    WAIT_UNTIL(*(name = sql(statement)));
    for (int i = 0; i < HOSTS; i++)
        if (g_str_has_suffix(name, hosts[i]->socket))
            return hosts[i];
    ck_abort_msg("%s is none of the hosts", name);
    return NULL;
}

void signal_database(int signal)
{
    kill(server->pid, signal);
    g_autoptr(GArray) children = process_children(server->pid);
    for (guint i = 0; i < children->len; i++)
        kill(g_array_index(children, pid_t, i), signal);
}

void wait_for_sql(const char *statement, const char *answer)
{
    WAIT_UNTIL(g_str_equal(sql(statement), answer));
}

static void set_up(void)
{
    shared = rig_new();
    rig_close_gate(shared, "gate");
    for (int i = 0; i < HOSTS; i++)
        hosts[i] = rig_new();
    server_dir = g_dir_make_tmp("pg-XXXXXX", NULL);
}

static void tear_down(void)
{
    if (g_hash_table_contains(shared->gates, "gate"))
        rig_open_gate(shared, "gate");
    for (int i = 0; i < HOSTS; i++) {
        ck_assert_uint_eq(rig_count(hosts[i], "message~" PASSWORD), 0);
        rig_free(hosts[i]);
    }
    if (server)
        stop_database(SIGINT);
    program_free(program_run(ARGV("rm", "-rf", server_dir), NULL));
    g_free(server_dir);
    rig_free(shared);
}

TCase *fleet_case(Suite *suite)
{
    TCase *tests = tcase_create("postgres");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    suite_add_tcase(suite, tests);
    return tests;
}
