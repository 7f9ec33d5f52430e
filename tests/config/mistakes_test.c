/* Mistakes of the first day are warned of, and what only resembles them is not. */
#include "fixture.h"

#define DASH(command) TASK("shell = `/bin/dash`; command = `" command "`;")
#define CRON(expression) COMMAND("cron = `" expression "`;")
#define EXPECT(schedule, span) COMMAND(schedule "; timezone = `UTC`; expect_success = `" span "`;")

static const struct {
    const char *config, *warning;
} configs[] = {
    { COMMAND("operators = [`root`, `@root`];"), NULL },
    { COMMAND("operators = [`no-such-user`];"), "operators: this host has no user" },
    { COMMAND("operators = [`@no-such-group`];"), "operators: this host has no group" },
    { CRON("* 2 * * *"), "every minute of that hour" },
    { CRON("* */2 * * *"), "every minute of that hour" },
    { CRON("0-59 2 * * *"), NULL },
    { CRON("* 9-17 * * 1-5"), NULL },
    { CRON("*/5 2 * * *"), NULL },
    { CRON("0 12 * * ? *"), "AWS's form" },
    { CRON("0 12 ? * 2 *"), "AWS's form" },
    { CRON("0 0 12 ? * 2"), "Quartz's form" },
    { CRON("0 15 10 ? * 6L"), "Quartz's form" },
    { CRON("0 0 12 ? * 2 *"), "Quartz's form" },
    { CRON("0 0 12 ? * mon 2030"), NULL },
    { CRON("0 15 10 ? * fri#3"), NULL },
    { CRON("0 0 12 * * ?"), NULL },

    { DASH("true; if [[ -e /x ]]; then true; fi"), "[[" },
    { DASH("cd /srv && source env"), "source" },
    { DASH("true &>/dev/null"), "&>" },
    { DASH("cat <(true)"), "<(" },
    { DASH("cat <<< x"), "<<<" },
    { DASH("echo \\`$RANDOM\\`"), "$RANDOM" },
    { DASH("rm /x.{a,b}"), "{a,b}" },
    { DASH("echo source '[[ &> $RANDOM' \\`{a,b} \\$RANDOM\\` ${x:-a,b} {} 2>&1 # <("), NULL },
    { DASH("cat <<E\\nsource &> x\\nE"), NULL },
    { TASK("shell = `/bin/bash`; command = `[[ -e /x ]]`;"), NULL },

    { TASK("exec = [`ls -l /`];"), "give each argument a string of its own" },
    { TASK("exec = [`./run`, `a b`];"), NULL },
    { TASK("command = `date +\\%F`;"), "write a plain %" },
    { TASK("exec = [`date`, `+\\%F`];"), "write a plain %" },
    { TASK("command = `date +%F`;"), NULL },

    { EXPECT("cron = `0 2 * * mon-fri`", "26h"), "leaves 3d between two runs" },
    { EXPECT("cron = `*/5 9-17 * * *`", "1h"), "between two runs" },
    { EXPECT("cron = `@daily`", "24h"), "between two runs" },
    { EXPECT("fixed_rate = `1h`", "30min"), "leaves 1h" },
    { EXPECT("cron = `@daily`", "26h"), NULL },
    { EXPECT("fixed_delay = `1h`", "2h"), NULL },

    { TASK("command = `ls –l`;"), "U+2013" },
    { TASK("command = `echo “hi”`;"), "U+201C" },
    { TASK("command = `ls\xc2\xa0/`;"), "U+00A0" },
    { TASK("exec = [`ls`, `/еtc`];"), "U+0435" },
    { TASK("exec = [`ls`, `—all`];"), "U+2014" },
    { TASK("command = `echo '“hi” –x' don’t привет café 1–2`;"), NULL },
};

START_TEST(only_mistakes_are_warned_of)
{
    g_autoptr(Loaded) loaded = load_valid(configs[_i].config);
    if (configs[_i].warning)
        assert_says(loaded, configs[_i].warning);
    else
        ck_assert_str_eq(loaded->messages, "");
}

static const struct {
    const char *config, *error;
} bad_alerts[] = {
    { "alerts = { remind = `1h`; };", "needs mail_to, webhook or task" },
    { "alerts = true;", "takes a group" },
    { "alerts = { webhook = `example.org/x`; };", "must be a whole URL" },
    { "alerts = { hook = `x`; };", "did you mean `webhook`" },
    { "alerts = { task = `tt`; };" COMMAND(""), "there is no task `tt`" },
    { "defaults = { alerts = { task = `u`; }; };" COMMAND(""), "there is no task `u`" },
};

START_TEST(bad_alerts_are_refused)
{
    g_autoptr(Loaded) loaded = load(bad_alerts[_i].config);
    ck_assert_uint_eq(loaded->errors, 1);
    assert_says(loaded, bad_alerts[_i].error);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("config mistakes");
    TCase *cases = tcase_create("mistakes");
    ADD_TABLE_TEST(cases, only_mistakes_are_warned_of, configs);
    ADD_TABLE_TEST(cases, bad_alerts_are_refused, bad_alerts);
    suite_add_tcase(suite, cases);
    return suite;
}
