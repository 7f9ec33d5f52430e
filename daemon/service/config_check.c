#include "service/service.h"

#include "base/text.h"
#include "config/paths.h"
#include "crontab/set.h"
#include "service/config_file.h"
#include "supervise/system_runner.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

/* Where the candidate is to be installed: a bare name is a drop-in's. */
static char *installed_path(const struct options *options)
{
    g_autofree char *own_name = g_path_get_basename(options->candidate);
    g_autofree char *folder = drop_in_dir(options->config_path);
    const char *name = options->candidate_name ? options->candidate_name : own_name;
    return strchr(name, '/') ? g_strdup(name) : g_build_filename(folder, name, NULL);
}

static struct config *load(const struct options *options, struct runner *runner,
                           GPtrArray **diagnostics)
{
    if (!options->candidate)
        return config_file_load(options, runner, NULL, diagnostics);
    struct load_options load_options = config_file_options(options, runner);
    g_autofree char *installed = installed_path(options);
    return config_load_candidate(options->config_path, installed, options->candidate, &load_options,
                                 diagnostics);
}

/* From "FILE:LINE: warning: message", in which the line and the label may be missing. */
static json_t *entry_of(const struct diagnostic *diagnostic)
{
    g_autofree char *text = g_utf8_make_valid(diagnostic->text, -1);
    g_auto(GStrv) parts =
        g_regex_split_simple("^(.*?)(?::(\\d+))?: (?:warning: )?(.*)", text, G_REGEX_DOTALL, 0);
    if (g_strv_length(parts) < 4)
        return json_pack("{ss}", "message", text);
    json_t *line = *parts[2] ? json_integer(g_ascii_strtoll(parts[2], NULL, 10)) : NULL;
    return json_pack("{ss so* ss}", "file", parts[1], "line", line, "message", parts[3]);
}

static void print_json(const struct config *config, bool is_valid, const GPtrArray *diagnostics)
{
    json_auto_t *report = json_pack("{sb s[] s[]}", "valid", is_valid, "errors", "warnings");
    for (guint i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        json_array_append_new(json_object_get(report, diagnostic->is_error ? "errors" : "warnings"),
                              entry_of(diagnostic));
    }
    if (config)
        json_object_set_new(report, "tasks",
                            json_integer((json_int_t)config_written_tasks(config)));
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

static void print_text(const struct options *options, const struct config *config, bool is_valid,
                       const GPtrArray *diagnostics)
{
    for (guint i = 0; i < diagnostics->len; i++)
        fprintf(stderr, "%s\n", ((const struct diagnostic *)diagnostics->pdata[i])->text);
    size_t count = config ? config_written_tasks(config) : 0;
    if (is_valid)
        printf("%s %s valid: %zu task%s\n", options_main_file(options),
               options->candidate ? "would be" : "is", count, plural(count));
    else if (config && options->strict)
        fputs("tpoold: under --strict, a warning fails the check\n", stderr);
}

int config_check(const struct options *options)
{
    g_autofree char *error = NULL;
    struct runner *runner = system_runner_new(&(struct runner_options){ 0 }, &error);
    if (!runner) {
        fprintf(stderr, "tpoold: %s\n", error);
        return EXIT_FAILURE;
    }

    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = load(options, runner, &diagnostics);
    guint own_count = diagnostics->len;
    config = crontabs_add_once(config, options->crontab_path, NULL, diagnostics);

    /* The host's crontabs are other people's, and no reason to refuse the config. */
    bool is_valid = config != NULL;
    for (guint i = 0; i < diagnostics->len; i++) {
        struct diagnostic *diagnostic = diagnostics->pdata[i];
        if (i < own_count || options->crontab_path)
            is_valid &= !diagnostic->is_error && !options->strict;
        else
            diagnostic->is_error = false;
    }
    if (options->json)
        print_json(config, is_valid, diagnostics);
    else
        print_text(options, config, is_valid, diagnostics);
    config_unref(config);
    system_runner_free(runner);
    return is_valid ? EXIT_SUCCESS : EX_CONFIG;
}
