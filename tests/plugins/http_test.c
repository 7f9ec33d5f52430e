/* The http plugin, through the real daemon. */
#include "support/receiver.h"
#include "support/rig.h"
#include "support/suite.h"

#include <string.h>

static const struct {
    const char *args;
    int status;
    const char *sent, *end;
} requests[] = {
    { "", 200, "GET /x ", "result=ok" },
    { "method = \"POST\";", 204, "Content-Length: 0\r\n", "result=ok" },
    { "method = \"HEAD\";", 200, "HEAD /x ", "result=ok" },
    { "method = \"PUT\"; body = \"hi\";", 200, "PUT /x ", "result=ok" },
    { "send_input = true;", 200, "\r\n\r\nthe input", "result=ok" },
    { "headers = [\"X-Key: k\"]; contains = \"ong\";", 200, "\r\nX-Key: k\r\n", "result=ok" },
    { "contains = \"ping\";", 200, "GET", "error~'does not contain'" },
    { "", 500, "GET", "error~'status 500'" },
    { "status = 401;", 401, "GET", "result=ok" },
    { "status = 401;", 200, "GET", "error~'status 200'" },
    { "", 302, "GET", "error~redirect" },
    { "follow = true;", 302, "GET", "result=ok" },
    { "timeout = \"100ms\";", 0, NULL, "error~Timeout" },
};

START_TEST(a_request_is_made_and_its_answer_judged)
{
    g_autoptr(Receiver) receiver = receiver_new();
    g_autoptr(Rig) rig = rig_new();
    receiver_answer(receiver, requests[_i].status);
    receiver_open(receiver);
    rig_config(rig,
               "tasks = ({ name = \"t\"; delay = 0; plugin = \"http\"; stdin = \"the input\"; "
               "args = { url = \"%s/x\"; %s }; });",
               receiver_url(receiver), requests[_i].args);
    rig_start(rig);
    const char *message = field_text(rig_wait(rig, "event=finished"), "message");
    ck_assert_msg(rig_count(rig, "event=finished %s", requests[_i].end), "%s", message);
    if (requests[_i].sent)
        ck_assert_ptr_nonnull(strstr(receiver_request(receiver, 1), requests[_i].sent));
    const char *shown = rig_ctl_ok(rig, "show", "t");
    ck_assert(!strstr(shown, "127.0.0.1") && !strstr(shown, "X-Key"));
}

static const struct {
    const char *args, *fault;
} mistakes[] = {
    { "url = \"example.org/secret\";", "must be a whole URL" },
    { "url = \"file:///secret\";", "must be a whole URL" },
    { "url = \"http://a\"; method = \"get\";", "in capitals" },
    { "url = \"http://a\"; headers = \"A: secret\\nB: c\";", "must be one line" },
    { "url = \"http://a\"; body = \"\"; send_input = true;", "does not go with" },
};

START_TEST(a_mistake_is_found_by_the_check_and_not_quoted)
{
    g_autoptr(Rig) rig = rig_new();
    rig_config(rig, "tasks = ({ name = \"t\"; plugin = \"http\"; args = { %s }; });",
               mistakes[_i].args);
    g_autoptr(Program) check = program_run(ARGV(TPOOLD, "--check", "-c", rig->config), NULL);
    ck_assert_msg(strstr(check->err, mistakes[_i].fault) && !strstr(check->err, "secret"), "%s",
                  check->err);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("the http plugin");
    TCase *tests = tcase_create("requests");
    tcase_add_loop_test(tests, a_request_is_made_and_its_answer_judged, 0, G_N_ELEMENTS(requests));
    tcase_add_loop_test(tests, a_mistake_is_found_by_the_check_and_not_quoted, 0,
                        G_N_ELEMENTS(mistakes));
    suite_add_tcase(suite, tests);
    return suite;
}
