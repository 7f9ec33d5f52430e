#include "fixture.h"

#include "schedule/duration.h"

static const struct {
    const char *text;
    usec_t value;
} good[] = {
    { "0", 0 },
    { "0s", 0 },
    { "250ms", 250 * USEC_MS },
    { "1h30m", 90 * USEC_MIN },
    { " 1h 30min ", 90 * USEC_MIN },
    { "1 hour, 30 minutes", 90 * USEC_MIN },
    { "1.5h", 90 * USEC_MIN },
    { ".5s", 500 * USEC_MS },
    { "0.29s", 290 * USEC_MS },
    { "1.000001s", USEC_SEC + 1 },
    { "2 Days", 2 * USEC_DAY },
    { "010s", 10 * USEC_SEC },
    { "1w", 7 * USEC_DAY },
    { "7\u00b5s", 7 },
    { "100 years", 36500 * USEC_DAY },
};

START_TEST(reads_a_duration)
{
    usec_t value = -1;
    char *error = NULL;
    ck_assert_msg(duration_parse(good[_i].text, &value, &error), "%s", error);
    ck_assert_int_eq(value, good[_i].value);
}
END_TEST

static const char *const bad[][2] = {
    { "", "expected a number" },
    { "30", "write \"30s\", \"30ms\"" },
    { "1h30", "30 has no unit" },
    { "1 30s", "1 has no unit" },
    { "-5s", "negative" },
    { "1,5h", "no comma" },
    { "1M", "minutes or months" },
    { "2 months", "months differ" },
    { "5 fortnights", "\"fortnights\" is not a unit" },
    { "1:30", "not a unit" },
    { "1e3s", "\"e\" is not a unit" },
    { "1.2.3s", "not a unit" },
    { "1.s", "not a unit" },
    { "s", "expected a number" },
    { "0.1us", "shorter than 1us" },
    { "101y", "at most 100 years" },
    { "60y 60y", "at most 100 years" },
    { "99999999999999999999999s", "at most 100 years" },
};

START_TEST(refuses_with_a_hint)
{
    usec_t value = -1;
    g_autofree char *error = NULL;
    ck_assert(!duration_parse(bad[_i][0], &value, &error));
    assert_contains(error, bad[_i][1]);
    ck_assert_int_eq(value, -1);
}
END_TEST

static const struct {
    usec_t value;
    const char *exact, *rough;
} formats[] = {
    { 0, "0s", "0s" },
    { 840, "840us", "840us" },
    { 1240, "1ms 240us", "1.2ms" },
    { 999700, "999ms 700us", "1s" },
    { 1249 * USEC_MS, "1s 249ms", "1.2s" },
    { 59600 * USEC_MS, "59s 600ms", "1min" },
    { 180200 * USEC_MS, "3min 200ms", "3min" },
    { 90 * USEC_MIN + USEC_SEC, "1h 30min 1s", "1h 30min" },
    { 400 * USEC_DAY + USEC_HOUR, "400d 1h", "400d" },
    { -1500 * USEC_MS, "-1s 500ms", "-1.5s" },
};

START_TEST(formats_a_duration)
{
    g_autofree char *exact = duration_format(formats[_i].value);
    g_autofree char *rough = duration_format_rough(formats[_i].value);
    ck_assert_str_eq(exact, formats[_i].exact);
    ck_assert_str_eq(rough, formats[_i].rough);
}
END_TEST

START_TEST(reads_back_what_it_writes)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 2000; i++) {
        usec_t value = (usec_t)g_rand_int(random) << g_rand_int_range(random, 0, 20), read = -1;
        g_autofree char *text = duration_format(value);
        char *error = NULL;
        ck_assert_msg(duration_parse(text, &read, &error) && read == value, "%s", text);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("duration");
    TCase *tcase = tcase_create("duration");
    tcase_add_loop_test(tcase, reads_a_duration, 0, G_N_ELEMENTS(good));
    tcase_add_loop_test(tcase, refuses_with_a_hint, 0, G_N_ELEMENTS(bad));
    tcase_add_loop_test(tcase, formats_a_duration, 0, G_N_ELEMENTS(formats));
    tcase_add_test(tcase, reads_back_what_it_writes);
    suite_add_tcase(suite, tcase);
    return suite;
}
