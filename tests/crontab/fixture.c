#include "crontab/fixture.h"

#include "base/text.h"
#include "config/paths.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

struct rig *cron_rig_new(void)
{
    struct rig *rig = rig_new();
    g_setenv(CRON_ROOT_VARIABLE, rig->dir, true);
    ck_assert_int_eq(chmod(rig->dir, 0755), 0);
    for (const char *const *folder = ARGV("etc/cron.d", "etc/pam.d", SPOOL, "run"); *folder;
         folder++)
        ck_assert_int_eq(g_mkdir_with_parents(rig_path(rig, *folder), 0755), 0);
    rig_write(rig, "etc/pam.d/cron",
              "auth required pam_permit.so\naccount required pam_permit.so\n"
              "session required pam_permit.so\n");
    rig_config(rig, "crontabs = true;");
    return rig;
}

const char *write_file(struct rig *rig, const char *name, unsigned mode, const char *text)
{
    g_autoptr(GString) whole = g_string_new(text);
    g_string_replace(whole, "@ME@", g_get_user_name(), 0);
    const char *staged = rig_write(rig, "staged", whole->str), *path = rig_path(rig, name);
    ck_assert_int_eq(chmod(staged, mode), 0);
    ck_assert_int_eq(rename(staged, path), 0);
    return path;
}

const char *task_names(struct rig *rig)
{
    g_autoptr(GString) names = g_string_new("");
    json_t *rows = rig_ctl_json(rig, "tasks");
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (*field_text(json_array_get(rows, i), "name") != '@')
            g_string_append_printf(names, "%s\n", field_text(json_array_get(rows, i), "name"));
    return g_string_chunk_insert(rig->strings, names->str);
}

const char *task_named(struct rig *rig, const char *start)
{
    g_auto(GStrv) names = g_strsplit(task_names(rig), "\n", -1);
    const char *found = NULL;
    for (char **name = names; *name; name++) {
        if (!g_str_has_prefix(*name, start))
            continue;
        ck_assert_msg(!found, "%s and %s", found, *name);
        found = g_string_chunk_insert(rig->strings, *name);
    }
    ck_assert_msg(found, "no %s in:\n%s", start, task_names(rig));
    return found;
}

const char *output_of(struct rig *rig, const char *start)
{
    return rig_ctl_ok(rig, "run", "--wait", task_named(rig, start));
}

struct program *run_as(struct rig *rig, const char *user, const char *input,
                       const char *const *argv)
{
    const struct passwd *account = user ? getpwnam(user) : NULL;
    g_autofree char *group = account ? g_strdup_printf("%u", account->pw_gid) : NULL;
    g_autofree char *socket = g_strconcat("TPOOLD_SOCKET=", rig->socket, NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    /* Opened first, as the user may be unable to reach the build folder. */
    if (user)
        add_strings(
            builder,
            STRING_LIST("sh", "-c",
                        "exec 9<\"$2\"; user=$0 group=$1; shift 2; exec setpriv "
                        "--reuid=$user --regid=$group --clear-groups /proc/self/fd/9 \"$@\"",
                        user, group));
    add_strings(builder, argv);
    g_auto(GStrv) whole = g_strv_builder_end(builder);

    struct program_options options = { input, rig->dir, ARGV(socket), 0 };
    struct program *program = program_run((const char *const *)whole, &options);
    g_ptr_array_add(rig->programs, program);
    return program;
}

Suite *suite_of(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *tcase = tcase_create(name);
    for (; *tests; tests++)
        tcase_add_test(tcase, *tests);
    suite_add_tcase(suite, tcase);
    return suite;
}
