/* Input far past each stated limit is refused, with the limit's name, within a cap on memory and
 * on CPU time. Past either cap the program would die of a signal. */
#include "faults/fixture.h"

#include "config/bounds.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#ifndef SANITIZED
#define SANITIZED 0
#endif

#define CAPS "ulimit -d 524288; ulimit -t 5;"

/* rep N TEXT prints the text N times, and num N FORMAT prints it with each number up to N. */
#define TOOLS                                                                 \
    "PATH='" BUILD_DIR "':$PATH;"                                             \
    "rep() { yes -- \"$2\" | head -n $1 | tr -d '\\n'; };"                    \
    "num() { seq $1 | sed \"s/.*/$2/\"; };"                                   \
    "task() { printf 'tasks=({name=\"a\";%s' \"$1\"; cat; echo \"$2});\"; };" \
    "check() { cat >big.conf; tpoold --check -c big.conf; };"

#define TRUE_AND "exec=[\"true\"];"

static const struct {
    const char *script, *says;
} excesses[] = {
    { "truncate -s 10G big.conf; tpoold --check -c big.conf", "64 MB" },
    { "rep 10000 \"#$(rep 999 x)\" >part; mkdir big.d; for n in $(seq 100); do "
      "ln part big.d/$n.conf; done; echo '#' | check",
      "64 MB" },
    { "{ echo \"defaults={command=\\\"$(rep 100000 x)\\\";};tasks=(\"; num 100000 '{name=\"t&\"},';"
      "echo ');'; } | check",
      "256 MB" },
    { "{ echo 'tasks=('; num 400000 '{name=\"t&\";command=\":\"},'; echo ');'; } | check",
      "200000 tasks" },
    { "{ echo 'pools=('; num 100000 '{name=\"p&\"},'; echo ');'; } | check", "1000 pools" },
    { "echo 'pools=({name=\"p\";core=2000000000;prestart=true});' | check",
      G_STRINGIFY(THREADS_MAX) },
    { "echo 'pools=({name=\"p\";queue_size=2000000000});' | check", "10000000" },
    { ": | task '" TRUE_AND "retries=2000000000' | check", "1000000" },
    { ": | task '" TRUE_AND "stop_after_failures=2000000000' | check", "1000000" },
    { "{ printf 'tasks=({name=\"'; rep 1000 \"$(rep 100 x)\"; echo '\"});'; } | check",
      "200 bytes" },
    { "rep 100000 \"$(rep 100 x)\" | task 'command=\"' '\"' | check", "131071 bytes" },
    { "rep 100000 \"$(rep 100 x)\" | task '" TRUE_AND "env=[\"A=' '\"]' | check", "131071 bytes" },
    { "rep 100000 \"$(rep 100 x)\" | task '" TRUE_AND "description=\"' '\"' | check",
      "4096 bytes" },
    { "rep 1000000 1, | task '" TRUE_AND "cron=\"' '1 * * * *\"' | check", "1000 bytes" },
    { "rep 100000 \"$(rep 100 x)\" | task '" TRUE_AND "stdin=\"' '\"' | check", "1048576 bytes" },
    { "rep 90000 '\"a\",' | task 'exec=[' ']' | check", "4096 items" },
    { "num 1000000 'k&=1;' | check", "256 keys" },
    { "rep 1000000 1, | task 'exec=[' ']' | check", "100000 values" },
    { "rep 1000000 '(' | task 'args=' | check", "16 deep" },
    { "{ echo 'tasks=('; num 20000 '{k&=1},'; echo ');'; } | check", "too many errors" },
    { "truncate -s 10G big.so; : | task 'plugin=\"./big.so\"' | check", "256 MB" },
    { "yes | tpoolctl submit --batch", "32 MiB" },
    { "yes | head -n 3000000 | tpoolctl submit --batch", "line 1000001" },
    { "rep 100000 \"$(rep 100 x)\" | tpoolctl submit --batch", "131071 bytes" },
    { "yes '* * * * * true' | tpoolctl import-crontab --user root /dev/stdin", "16 MB" },
    { "yes '* * * * * true' | head -n 1000000 | tpoolctl import-crontab --user root /dev/stdin",
      "200000 jobs" },
    { "tpoolctl history -n 2000000000", "1000000" },
    { "tpoolctl fleet -n 2000000000", "10000" },
};

START_TEST(excess_is_refused_under_a_cap)
{
    g_autofree char *script = g_strconcat(CAPS TOOLS, excesses[_i].script, NULL);
    g_autofree char *socket = g_strconcat("TPOOLD_SOCKET=", rig->socket, NULL);
    g_autoptr(Program) program =
        program_run(ARGV("sh", "-c", script),
                    &(struct program_options){ .directory = rig->dir, .env = ARGV(socket) });
    ck_assert_msg(program->status > 0 && program->status < 128, "status %d: %.500s",
                  program->status, program->err);
    assert_contains(program->err, excesses[_i].says);
}

static void start_capped(void)
{
    rig->program = rig_write_script(rig, "start", CAPS "exec '" TPOOLD "' \"$@\"");
    rig_start(rig);
}

START_TEST(a_huge_env_file_fails_its_run)
{
    g_autofree char *text = g_strnfill(10 << 20, '#');
    rig_write(rig, "env", text);
    rig_config(rig,
               "tasks = ({ name = \"a\"; delay = \"0\"; env_file = \"@DIR@/env\";" TRUE_AND "});");
    start_capped();
    rig_wait(rig, "event=finished result=failed 'error~1 MB'");
}

/* Each is a head, a piece that is repeated, and a tail. */
static const struct {
    const char *head, *piece;
    size_t megabytes;
    const char *tail, *says;
} requests[] = {
    { "", "  ", 1000, "", "too_large" },
    { "{\"command\":\"submit\",\"commands\":[", "\"a\",", 60, "\"a\"]}\n", "1000000" },
    { "{\"command\":\"status\",\"x\":[", "{}, ", 60, "1]}\n", "1100000 values" },
    { "", "[[", 60, "\n", "1100000 values" },
};

START_TEST(a_huge_request_is_refused_and_the_daemon_goes_on)
{
    start_capped();
    int fd = connect_client();
    g_autoptr(GString) megabyte = g_string_new(NULL);
    while (megabyte->len < 1 << 20)
        g_string_append(megabyte, requests[_i].piece);
    send(fd, requests[_i].head, strlen(requests[_i].head), MSG_NOSIGNAL);
    for (size_t sent = 0; sent < requests[_i].megabytes; sent++)
        send(fd, megabyte->str, megabyte->len, MSG_NOSIGNAL);
    send(fd, requests[_i].tail, strlen(requests[_i].tail), MSG_NOSIGNAL);

    char answer[1000] = "";
    ck_assert_int_gt(read(fd, answer, sizeof answer - 1), 0);
    close(fd);
    assert_contains(answer, requests[_i].says);
    rig_ctl_ok(rig, "status");
}

START_TEST(is_skipped)
{
    puts("SKIP limits: a sanitizer's own memory is past any cap");
}

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = suite_with_rig("limits", &tests);
    if (SANITIZED) {
        tcase_add_test(tests, is_skipped);
        return suite;
    }
    tcase_add_loop_test(tests, excess_is_refused_under_a_cap, 0, G_N_ELEMENTS(excesses));
    tcase_add_test(tests, a_huge_env_file_fails_its_run);
    tcase_add_loop_test(tests, a_huge_request_is_refused_and_the_daemon_goes_on, 0,
                        G_N_ELEMENTS(requests));
    return suite;
}
