/* The socket itself, and clients that misbehave. */
#include "fixture.h"

#include "control/listener.h"
#include "control/peer.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define STATUS "{\"command\":\"status\"}"

static void assert_error(const json_t *answer, const char *error, const char *part)
{
    ck_assert_str_eq(field_text(answer, "error"), error);
    assert_has(field_text(answer, "message"), part);
}

static void limit_descriptors(struct rig *rig, rlim_t count)
{
    struct rlimit limit;
    ck_assert_int_eq(prlimit(rig->daemon->pid, RLIMIT_NOFILE, NULL, &limit), 0);
    limit.rlim_cur = MIN(count, limit.rlim_max);
    ck_assert_int_eq(prlimit(rig->daemon->pid, RLIMIT_NOFILE, &limit, NULL), 0);
}

static void close_client(void *client)
{
    fclose(client);
}

START_TEST(a_bad_request_is_named_and_the_connection_lives)
{
    static const char *const cases[][2] = {
        { "status", "not a line of JSON" },
        { "\xff", "not a line of JSON" },
        { "[]", "\"command\"" },
        { "{'command':'nope'}", "unknown command" },
        { "{'command':'status','x':1}", "no field \"x\"" },
        { "{'command':'run'}", "needs \"task\"" },
        { "{'command':'run','task':'a','task':'b'}", "duplicate" },
        { "{'command':'run','task':1}", "\"task\" must be a string" },
        { "{'command':'wait','run':0}", "\"run\" must be a whole number" },
        { "{'command':'pause','task':'a','pool':'b'}", "either" },
        { "{'command':'tasks','detail':'all'}", "\"detail\"" },
        { "{'command':'submit','argv':[]}", "not empty" },
        { "{'command':'submit','argv':[1]}", "takes text" },
        { "{'command':'submit','argv':[{'base64':'a!'}]}", "takes text" },
        { "{'command':'submit','argv':[{'base64':'YQBi'}]}", "NUL" },
        { "{'command':'submit','argv':['a'],'wait':1}", "true or false" },
        { "{'command':'submit','argv':['a'],'directory':'b'}", "absolute" },
        { "{'command':'submit','argv':['a'],'env':['b']}", "NAME=value" },
    };
    g_autoptr(Rig) rig = started("");
    g_autoptr(FILE) client = dial(rig);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *request = g_strdelimit(g_strdup(cases[i][0]), "'", '"');
        assert_error(ask(rig, client, request), "bad_request", cases[i][1]);
    }
    json_t *status = ask(rig, client, STATUS);
    ck_assert_int_eq(field_number(json_object_get(status, "counts"), "due"), 0);
}
END_TEST

START_TEST(requests_may_come_in_pieces_or_together)
{
    g_autoptr(Rig) rig = started("");
    g_autoptr(FILE) client = dial(rig);
    say(client, "{\"command\":");
    rig_ctl_ok(rig, "status");
    say(client, "\"submit\",\"argv\":[\"true\"],\"wait\":true}\r\n" STATUS "\n" STATUS);
    shutdown(fileno(client), SHUT_WR);
    ck_assert_str_eq(field_text(hear_answer(rig, client), "result"), "ok");
    ck_assert_str_eq(field_text(hear_answer(rig, client), "state"), "running");
    ck_assert_str_eq(field_text(hear_answer(rig, client), "state"), "running");
    ck_assert_ptr_null(hear(rig, client));
}
END_TEST

START_TEST(an_oversized_request_is_cut_off)
{
    g_autoptr(Rig) rig = started("");
    g_autoptr(FILE) client = dial(rig);
    g_autofree char *megabyte = g_strnfill(1 << 20, ' ');
    size_t sent = 0;
    while (say(client, megabyte))
        ck_assert_uint_le(sent += 1 << 20, REQUEST_MAX_BYTES + (4 << 20));
    assert_error(hear_answer(rig, client), "too_large", "64.0");
    rig_ctl_ok(rig, "status");
}
END_TEST

START_TEST(clients_that_do_not_read_hold_no_worker)
{
    g_autoptr(Rig) rig = started_with_tasks(1500);
    g_autoptr(GPtrArray) clients = g_ptr_array_new_with_free_func(close_client);
    for (int i = 0; i < 8; i++) {
        g_ptr_array_add(clients, dial(rig));
        say(clients->pdata[i], "{\"command\":\"tasks\"}\n");
        ck_assert_str_eq(field_text(hear(rig, clients->pdata[i]), "name"), "t0");
    }
    rig_ctl_ok(rig, "submit", "--wait", "true");
    ck_assert(wire_flag(hear_answer(rig, clients->pdata[0]), "ok"));
    rig_stop(rig);
}
END_TEST

START_TEST(a_waiter_that_does_not_read_is_served_later)
{
    enum { LINES = 6000, LINE_BYTES = 2000 };
    g_autoptr(Rig) rig = started("tasks = ({ name = \"loud\"; output_limit = \"1K\"; command = "
                                 "\"yes $(printf %01999d 0) | head -n 6000; exit 9\"; });");
    g_autoptr(FILE) client = dial(rig);
    say(client, "{\"command\":\"run\",\"task\":\"loud\",\"wait\":true,\"output\":true}\n");
    WAIT_UNTIL(json_array_size(rig_ctl_json(rig, "history")) == 1);

    size_t bytes = 0, lost = 0;
    json_t *row;
    while (!json_object_get(row = hear(rig, client), "ok")) {
        bytes += json_string_length(json_object_get(row, "text"));
        lost += wire_number(row, "bytes");
    }
    ck_assert_int_eq(field_number(row, "exit_code"), 9);
    ck_assert_uint_eq(lost, 0);
    ck_assert_uint_eq(bytes, LINES * LINE_BYTES);
}
END_TEST

START_TEST(a_thousand_idle_clients_cost_nothing)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    g_autoptr(Rig) rig = started("");
    limit_descriptors(rig, 256);
    g_autoptr(FILE) waiter = dial(rig);
    say(waiter, "{\"command\":\"submit\",\"wait\":true,\"argv\":[\"flock\",\"-s\",\"");
    say(waiter, rig_path(rig, "gate"));
    say(waiter, "\",\"true\"]}\n");
    rig_wait(rig, "event=started");

    g_autoptr(GPtrArray) idle = g_ptr_array_new_with_free_func(close_client);
    while (idle->len < 1000)
        g_ptr_array_add(idle, dial(rig));
    ck_assert_str_eq(rig_ctl_ok(rig, "submit", "--wait", "echo", "served"), "served\n");
    assert_error(hear_answer(rig, idle->pdata[0]), "busy", "idle");
    ck_assert(wire_flag(ask(rig, idle->pdata[999], STATUS), "ok"));
    rig_open_gate(rig, "gate");
    ck_assert_str_eq(field_text(hear_answer(rig, waiter), "result"), "ok");
}
END_TEST

START_TEST(a_client_waits_out_a_lack_of_descriptors)
{
    g_autoptr(Rig) rig = started("");
    g_autoptr(FILE) early = dial(rig);
    g_autofree char *wait = g_strdup_printf("{\"command\":\"wait\",\"run\":%s}\n",
                                            submitted(rig, "--delay", "1h", "true"));
    say(early, wait);
    ck_assert_str_eq(field_text(hear(rig, early), "event"), "progress");
    g_autoptr(FILE) idle = dial(rig);
    ask(rig, idle, STATUS);

    limit_descriptors(rig, 3);
    g_autoptr(FILE) late = dial(rig);
    say(late, STATUS "\n");
    assert_error(hear_answer(rig, idle), "busy", "idle");
    limit_descriptors(rig, 1024);
    ck_assert(wire_flag(hear_answer(rig, late), "ok"));
    rig_stop(rig);
    assert_error(hear_answer(rig, early), "stopping", "stopped");
}
END_TEST

static void assert_no_listener(const char *path, const char *why)
{
    g_autofree char *error = NULL;
    ck_assert_ptr_null(listener_open(path, &error));
    assert_has(error, why);
}

START_TEST(only_a_dead_daemons_socket_is_replaced)
{
    g_autoptr(Rig) rig = started("");
    assert_no_listener(rig->socket, "another tpoold");
    g_autofree char *lock = g_strconcat(rig->socket, ".lock", NULL);
    unlink(lock);
    assert_no_listener(rig->socket, "another program");
    rig_ctl_ok(rig, "status");

    assert_no_listener(rig_write(rig, "precious", "data"), "not a socket");
    ck_assert_str_eq(rig_read(rig, "precious"), "data");
    g_autofree char *too_long = g_strnfill(200, 'x');
    assert_no_listener(rig_path(rig, too_long), "1 to 107 bytes");

    rig_kill(rig);
    assert_fails(rig, 69, "not running", "status");
    rig_start(rig);
    rig_ctl_ok(rig, "status");
    rig_stop(rig);
    ck_assert(!g_file_test(rig->socket, G_FILE_TEST_EXISTS));
}
END_TEST

START_TEST(access_follows_the_peers_ids)
{
    struct peer other = { .uid = geteuid() + 1, .groups = (gid_t[]){ 0, 7 }, .group_count = 2 };
    ck_assert_int_eq(peer_access(&other, (gid_t)-1, false), ACCESS_NONE);
    ck_assert_int_eq(peer_access(&other, 8, false), ACCESS_NONE);
    ck_assert_int_eq(peer_access(&other, 8, true), ACCESS_OWN);
    ck_assert_int_eq(peer_access(&other, 7, false), ACCESS_READ);
    ck_assert_int_eq(peer_access(&(struct peer){ .uid = 0 }, 7, false), ACCESS_FULL);

    int ends[2];
    struct peer self;
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    ck_assert(peer_identify(ends[0], &self));
    ck_assert_uint_eq(self.group_count, 1 + getgroups(0, NULL));
    ck_assert_int_eq(peer_access(&self, (gid_t)-1, false), ACCESS_FULL);
    peer_clear(&self);
}
END_TEST

Suite *test_suite(void)
{
    return SUITE_OF("socket", a_bad_request_is_named_and_the_connection_lives,
                    requests_may_come_in_pieces_or_together, an_oversized_request_is_cut_off,
                    clients_that_do_not_read_hold_no_worker,
                    a_waiter_that_does_not_read_is_served_later,
                    a_thousand_idle_clients_cost_nothing, a_client_waits_out_a_lack_of_descriptors,
                    only_a_dead_daemons_socket_is_replaced, access_follows_the_peers_ids);
}
