#include "e2e/fixture.h"

struct rig *rig;

static void set_up(void)
{
    rig = rig_new();
    rig_close_gate(rig, "gate");
}

static void tear_down(void)
{
    rig_free(rig);
}

Suite *suite_with_rig(const char *name, TCase **tests)
{
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    tcase_add_checked_fixture(*tests, set_up, tear_down);
    suite_add_tcase(suite, *tests);
    return suite;
}

void await_ticks(size_t more)
{
    size_t so_far = rig_count(rig, "event=finished task=tick result=ok");
    rig_wait_nth(rig, so_far + more, "event=finished task=tick result=ok");
}

pid_t await_printed_pid(const char *task)
{
    const char *line = field_text(rig_wait(rig, "event=output task=%s", task), "line");
    pid_t pid = (pid_t)g_ascii_strtoll(line, NULL, 10);
    ck_assert_int_gt(pid, 1);
    return pid;
}

size_t count_lines(const char *text)
{
    size_t lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

int64_t proc_number(const char *path, const char *label)
{
    g_autofree char *text = NULL;
    ck_assert(g_file_get_contents(path, &text, NULL, NULL));
    const char *found = strstr(text, label);
    ck_assert_ptr_nonnull(found);
    return g_ascii_strtoll(found + strlen(label), NULL, 10);
}
