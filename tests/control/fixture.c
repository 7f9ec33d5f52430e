#include "fixture.h"

#include <stdlib.h>
#include <sys/socket.h>

struct rig *started(const char *config)
{
    struct rig *rig = rig_new();
    rig_config(rig, "%s", config);
    rig_close_gate(rig, "gate");
    rig_start(rig);
    return rig;
}

struct rig *started_with_tasks(int count)
{
    g_autoptr(GString) text = g_string_new("tasks = (");
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "{ name = \"t%d\"; exec = [\"true\"]; },", i);
    return started(g_string_append(text, ");")->str);
}

void assert_ended(struct program *program, int status, const char *complaint)
{
    program_wait(program);
    ck_assert_msg(program->status == status, "status %d, not %d: %.2000s", program->status, status,
                  program->err);
    assert_has(program->err, complaint);
}

const char *id_from(struct rig *rig, const char *output)
{
    assert_matches(output, "\\A[0-9]+\n\\z");
    return g_string_chunk_insert_len(rig->strings, output, (gssize)strlen(output) - 1);
}

struct program *shell(struct rig *rig, const char *command)
{
    g_autofree char *socket = g_strconcat("TPOOLD_SOCKET=", rig->socket, NULL);
    g_autofree char *path = g_strconcat("PATH=" BUILD_DIR ":", g_getenv("PATH"), NULL);
    g_autofree char *temporary = g_strconcat("TMPDIR=", rig->dir, NULL);
    struct program_options options = {
        .directory = rig->dir,
        .env = ARGV(socket, path, temporary, "TERM=xterm", "SHELL=/bin/sh", "PAGER=", "NO_COLOR",
                    "VISUAL"),
    };
    struct program *program = program_run(ARGV("/bin/bash", "-c", command), &options);
    g_ptr_array_add(rig->programs, program);
    return program;
}

const char *on_terminal(struct rig *rig, const char *command)
{
    g_autofree char *quoted = g_shell_quote(command);
    g_autofree char *line = g_strdup_printf("script -qc %s /dev/null", quoted);
    return shell(rig, line)->out;
}

json_t *named(const json_t *rows, const char *name)
{
    size_t i;
    json_t *row;
    json_array_foreach(rows, i, row) if (g_str_equal(field_text(row, "name"), name)) return row;
    ck_abort_msg("no row is named %s", name);
    return NULL;
}

FILE *dial(struct rig *rig)
{
    struct sockaddr_un address;
    char *error = NULL;
    ck_assert(wire_address(rig->socket, &address, &error));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fdopen(fd, "r");
}

bool say(FILE *client, const char *text)
{
    return send(fileno(client), text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text);
}

json_t *hear(struct rig *rig, FILE *client)
{
    g_autofree char *line = NULL;
    size_t size = 0;
    return getline(&line, &size, client) > 0 ? rig_parse(rig, line) : NULL;
}

json_t *hear_answer(struct rig *rig, FILE *client)
{
    for (json_t *line; (line = hear(rig, client));)
        if (json_object_get(line, "ok"))
            return line;
    ck_abort_msg("the daemon hung up without an answer");
    return NULL;
}

json_t *ask(struct rig *rig, FILE *client, const char *request)
{
    g_autofree char *line = g_strconcat(request, "\n", NULL);
    say(client, line);
    return hear_answer(rig, client);
}

Suite *suite_of(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *group = tcase_create(name);
    for (; *tests; tests++)
        tcase_add_test(group, *tests);
    suite_add_tcase(suite, group);
    return suite;
}
