#include "report/shown_line.h"
#include "support/suite.h"

#include <string.h>

static const struct {
    const char *printed, *plain, *coloured;
} lines[] = {
    { "\r10%\r20%\r30%", "30%", NULL },
    { "long text\rshort\r", "shorttext", NULL },
    { "long text\rshort\033[K", "short", NULL },
    { "long text\033[2K\033[1Gshort", "short", NULL },
    { "abc\b\033[1Kd", "  d", NULL },
    { "\b\bwait |\b/\b-\bé", "wait é", NULL },
    { "日本語\rx", "x本語", NULL },
    { "\033[?25lbusy\033[?25h", "busy", NULL },
    { "a\033[1m\033[31mb\033(B\033[mc", "abc", "a\033[1m\033[31mb\033[0mc" },
    { "\033[32mgood\033[0;31m\rb", "bood", "\033[0;31mb\033[0m\033[32mood" },
    { "\033]0;title\a\033[2J\033[A\033[?1049h\xff\033[",
      "\\x1b]0;title\\x07\\x1b[2J\\x1b[A\\x1b[?1049h\\xff\\x1b[", NULL },
};

START_TEST(a_line_looks_as_on_a_terminal)
{
    g_autoptr(GString) plain = g_string_new(NULL), coloured = g_string_new(NULL),
                       colour = g_string_new(NULL);
    shown_line_append(plain, lines[_i].printed, strlen(lines[_i].printed), NULL);
    shown_line_append(coloured, lines[_i].printed, strlen(lines[_i].printed), colour);
    ck_assert_str_eq(plain->str, lines[_i].plain);
    ck_assert_str_eq(coloured->str, lines[_i].coloured ? lines[_i].coloured : lines[_i].plain);
}

START_TEST(a_colour_lasts_into_the_next_line)
{
    g_autoptr(GString) out = g_string_new(NULL), colour = g_string_new(NULL);
    shown_line_append(out, "\033[31m", 5, colour);
    shown_line_append(out, "red", 3, colour);
    ck_assert_str_eq(out->str, "\033[31mred");
}

START_TEST(half_a_character_or_sequence_waits)
{
    ck_assert_uint_eq(shown_line_whole_length("a\xe2\x82", 3), 1);
    ck_assert_uint_eq(shown_line_whole_length("a\xe2\x82\xac", 4), 4);
    ck_assert_uint_eq(shown_line_whole_length("a\033[3", 4), 1);
    ck_assert_uint_eq(shown_line_whole_length("a\033[3m", 5), 5);
}

START_TEST(no_bytes_let_more_than_a_colour_through)
{
    static const char alphabet[] = "\033\033[[;?0125mmKGJh(B\r\b\x9b\xc2x";
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    g_autoptr(GRegex) safe = g_regex_new("^([ -~]|\\x1b\\[[0-9;:]*m)*$", G_REGEX_RAW, 0, NULL);
    for (int round = 0; round < 20000; round++) {
        char line[16];
        for (size_t i = 0; i < sizeof line; i++)
            line[i] = alphabet[g_rand_int(random) % sizeof alphabet];
        g_autoptr(GString) out = g_string_new(NULL), colour = g_string_new(NULL);
        shown_line_append(out, line, sizeof line, colour);
        if (!g_regex_match(safe, out->str, 0, NULL))
            ck_abort_msg("round %d", round);
    }
}

Suite *test_suite(void)
{
    TCase *tests = tcase_create("shown_line");
    tcase_add_loop_test(tests, a_line_looks_as_on_a_terminal, 0, G_N_ELEMENTS(lines));
    tcase_add_test(tests, a_colour_lasts_into_the_next_line);
    tcase_add_test(tests, half_a_character_or_sequence_waits);
    tcase_add_test(tests, no_bytes_let_more_than_a_colour_through);
    Suite *suite = suite_create("shown_line");
    suite_add_tcase(suite, tests);
    return suite;
}
