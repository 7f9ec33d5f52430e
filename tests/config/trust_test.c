/* What root refuses to read. */
#include "config/trust.h"
#include "support/rig.h"
#include "support/suite.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Each script starts with the files a/b/f and secret, all root's own. a/b/f is then opened. */
static const struct {
    const char *script;
    bool is_for_user; /* 4242 */
    const char *refusal;
} layouts[] = {
    { "true", false, NULL },
    { "chmod 664 a/b/f; chmod 775 a", false, NULL },
    { "chmod 1777 a", false, NULL },
    { "mv a/b c; ln -s ../c/../c/. a/b", false, NULL },
    { "rm a/b/f; ln -s $PWD/secret a/b/f", false, NULL },
    { "chmod 646 a/b/f", false, "chmod o-w" },
    { "chgrp 4242 a/b/f; chmod 664 a/b/f", false, "/f may be written by group 4242" },
    { "chown 4242 a/b/f", false, "/f belongs to user 4242" },
    { "chown 4242 a", false, "/a belongs to user 4242" },
    { "chmod 757 a", false, "/a may be written by any user" },
    { "chgrp 4242 a; chmod 775 a", false, "/a may be written by group" },
    { "chmod 1777 a/b; rm a/b/f; ln -s ../../secret a/b/f; chown -h 4242 a/b/f", false,
      "chown -h" },
    { "mv a/b c; chmod 777 c; ln -s ../c a/b", false, "/c may be written by any user" },
    { "rm a/b/f; ln -s /dev/null a/b/f", false, "is not a regular file" },

    { "chmod 600 a/b/f", true, NULL },
    { "chown -R 4242:4242 a; chmod -R g+w a", true, NULL },
    { "chown 4242 a; chgrp 4242 a/b/f; chmod 640 a/b/f", true, NULL },
    { "chown 4242 a; chmod 600 a/b/f", true, "not the task's user's own" },
    { "chown 4242 a/b; rm a/b/f; ln -s ../../secret a/b/f", true, "not the task's user's own" },
    { "chown 4243 a", true, "belongs to user 4243" },
};

static struct rig *lay_out(const char *script)
{
    struct rig *rig = rig_new();
    g_autofree char *whole =
        g_strconcat("umask 022; mkdir -p a/b; touch a/b/f secret; ", script, NULL);
    g_autoptr(Program) shell =
        program_run(ARGV("sh", "-ec", whole), &(struct program_options){ .directory = rig->dir });
    ck_assert_msg(shell->status == 0, "%s", shell->err);
    return rig;
}

static void assert_verdict(struct rig *rig, const struct task_user *user, const char *refusal)
{
    g_autofree char *distrust = NULL;
    int fd = trusted_open(rig_path(rig, "a/b/f"), user, &distrust);
    ck_assert_msg(refusal ? fd < 0 && distrust && strstr(distrust, refusal) : fd >= 0, "%s",
                  distrust ? distrust : "no distrust");
    if (fd >= 0)
        close(fd);
}

START_TEST(root_reads_only_what_no_other_user_could_have_changed)
{
    g_autoptr(Rig) rig = lay_out(layouts[_i].script);
    assert_verdict(rig, layouts[_i].is_for_user ? &(struct task_user){ 4242, 4242 } : NULL,
                   layouts[_i].refusal);
}

START_TEST(an_acl_that_lets_another_user_write_is_refused)
{
    /* The kernel's form of user::rw-, user:4242:rw-, group::r--, mask::rw-, other::r--. */
    const guint32 acl[] = { 2, 0x60001, -1, 0x60002, 4242, 0x40004, -1, 0x60010, -1, 0x40020, -1 };
    g_autoptr(Rig) rig = lay_out("true");
    if (setxattr(rig_path(rig, "a/b/f"), "system.posix_acl_access", acl, sizeof acl, 0) == 0)
        assert_verdict(rig, NULL, "has an ACL");
    else
        puts("SKIPPED (needs ACLs): trust and ACLs");
}

START_TEST(a_loop_of_links_ends)
{
    g_autoptr(Rig) rig = lay_out("rm a/b/f; ln -s f a/b/f");
    char *distrust = NULL;
    int fd = trusted_open(rig_path(rig, "a/b/f"), NULL, &distrust), cause = errno;
    ck_assert(fd < 0 && cause == ELOOP && !distrust);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("config trust");
    TCase *cases = tcase_create("trust");
    tcase_add_test(cases, a_loop_of_links_ends);
    if (geteuid() == 0) {
        tcase_add_loop_test(cases, root_reads_only_what_no_other_user_could_have_changed, 0,
                            G_N_ELEMENTS(layouts));
        tcase_add_test(cases, an_acl_that_lets_another_user_write_is_refused);
    } else {
        puts("SKIPPED (needs root): what root trusts");
    }
    suite_add_tcase(suite, cases);
    return suite;
}
