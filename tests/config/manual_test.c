/* The manual and the shipped configs agree with the loader. */
#include "fixture.h"

#include <glob.h>
#include <string.h>

#define MANUAL SOURCE_DIR "/docs/configuration.md"

static char *read_whole(const char *path)
{
    char *text;
    ck_assert_msg(g_file_get_contents(path, &text, NULL, NULL), "cannot read %s", path);
    return text;
}

/* The first group of each match. */
static GPtrArray *find_all(const char *pattern, const char *text)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        g_ptr_array_add(found, g_match_info_fetch(match, 1));
    return found;
}

static const char *const headings[SECTION_COUNT] = {
    [SECTION_TOP] = "Top-level", [SECTION_POOL] = "Pool",   [SECTION_TASK] = "Task",
    [SECTION_LIMITS] = "Limit",  [SECTION_FLEET] = "Fleet", [SECTION_ALERTS] = "Alert",
    [SECTION_BUDGET] = "Budget",
};

START_TEST(the_manual_lists_exactly_the_keys)
{
    g_autofree char *manual = read_whole(MANUAL);
    g_autofree char *pattern = g_strdup_printf("^## %s keys$(.*?)^## ", headings[_i]);
    g_autoptr(GPtrArray) sections = find_all(pattern, manual);
    ck_assert_uint_eq(sections->len, 1);

    g_autoptr(GPtrArray) tables = find_all("^\\| Key \\|(.*?)\n\n", sections->pdata[0]);
    g_autoptr(GHashTable) listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < tables->len; i++) {
        g_autoptr(GPtrArray) cells = find_all("^\\| (`[^|]*)", tables->pdata[i]);
        for (unsigned j = 0; j < cells->len; j++) {
            g_autoptr(GPtrArray) keys = find_all("`(\\w+)`", cells->pdata[j]);
            for (unsigned k = 0; k < keys->len; k++)
                ck_assert(g_hash_table_add(listed, g_strdup(keys->pdata[k])));
        }
    }
    size_t count = 0;
    for (const char *key; (key = section_keys[_i][count].name); count++)
        ck_assert_msg(g_hash_table_contains(listed, key), "%s is not in the manual", key);
    ck_assert_uint_eq(g_hash_table_size(listed), count);
}

/* Other hosts' programs and users may be missing here; no other warning is expected. */
static void assert_checks(const char *name, const char *text)
{
    g_autoptr(Loaded) loaded = load_bytes(text, strlen(text));
    ck_assert_msg(loaded->config, "%s: %s", name, loaded->messages);
    g_autoptr(GPtrArray) of_host =
        find_all("(: (the program|this host has no|there is no f|only a daemon that root))",
                 loaded->messages);
    ck_assert_msg(loaded->warnings == of_host->len, "%s: %s", name, loaded->messages);
}

START_TEST(each_example_in_the_docs_checks)
{
    glob_t paths;
    ck_assert_int_eq(glob(SOURCE_DIR "/docs/*.md", 0, NULL, &paths), 0);
    size_t count = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        g_autofree char *page = read_whole(paths.gl_pathv[i]);
        g_autoptr(GPtrArray) examples = find_all("^```libconfig\n(.*?)^```", page);
        for (unsigned j = 0; j < examples->len; j++, count++)
            assert_checks(examples->pdata[j], examples->pdata[j]);
    }
    ck_assert_uint_gt(count, 0);
    globfree(&paths);
}

START_TEST(each_shipped_config_checks)
{
    glob_t paths;
    ck_assert_int_eq(glob(SOURCE_DIR "/conf/{.,examples}/*.conf", GLOB_BRACE, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        g_autofree char *text = read_whole(paths.gl_pathv[i]);
        assert_checks(paths.gl_pathv[i], text);
    }
    globfree(&paths);
}

START_TEST(the_installed_config_runs_nothing_until_uncommented)
{
    g_autofree char *text = read_whole(SOURCE_DIR "/conf/tpoold.conf");
    g_autoptr(Loaded) installed = load_bytes(text, strlen(text));
    ck_assert_str_eq(installed->messages, "");
    ck_assert_uint_eq(installed->config->task_count, 0);

    const char *settings = strstr(text, "\n\n");
    g_autoptr(GRegex) marks = g_regex_new("^#(?=\\w|  )", G_REGEX_MULTILINE, 0, NULL);
    g_autofree char *enabled = g_regex_replace_literal(marks, settings, -1, 0, "", 0, NULL);
    assert_checks("uncommented", enabled);
    g_autoptr(Loaded) loaded = load_bytes(enabled, strlen(enabled));
    ck_assert_uint_eq(loaded->config->task_count, 4);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("config manual");
    TCase *cases = tcase_create("manual");
    ADD_TABLE_TEST(cases, the_manual_lists_exactly_the_keys, headings);
    tcase_add_test(cases, each_example_in_the_docs_checks);
    tcase_add_test(cases, each_shipped_config_checks);
    tcase_add_test(cases, the_installed_config_runs_nothing_until_uncommented);
    suite_add_tcase(suite, cases);
    return suite;
}
