#include "service/config_file.h"

#include "base/text.h"
#include "crontab/set.h"
#include "fleet/module.h"
#include "supervise/init.h"
#include "supervise/system_runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

/* Docker kills a container ten seconds after it asks it to stop. */
#define CONTAINER_STOP_TIMEOUT (4 * USEC_SEC)

static void prepare(void *runner, struct config *config,
                    void (*complain)(void *loader, const struct task_conf *task, const char *key,
                                     const char *message),
                    void *loader)
{
    system_runner_prepare(runner, config, complain, loader);

    size_t first = 0;
    while (first < config->task_count && config->tasks[first]->scope != SCOPE_FLEET)
        first++;
    g_autofree char *error = NULL;
    if (first < config->task_count && !postgres_load(system_runner_helper_dir(runner), &error))
        complain(loader, config->tasks[first], "scope", error);
}

struct config *config_file_load(const struct options *options, struct runner *runner,
                                GPtrArray **diagnostics)
{
    struct load_options how = {
        .prepare = prepare,
        .context = runner,
        .now = g_get_real_time(),
        .stop_timeout = !options->config_path || is_served_as_init() ? CONTAINER_STOP_TIMEOUT : 0,
        .has_lone_crontab = options->crontab_path,
    };
    return options->config_path ? config_load(options->config_path, &how, diagnostics)
                                : config_load_text("--crontab", "", 0, &how, diagnostics);
}

void config_file_report(struct event_bus *events, const GPtrArray *diagnostics)
{
    for (guint i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        event_bus_say(events, diagnostic->is_error ? EVENT_CONFIG_ERROR : EVENT_CONFIG_WARNING,
                      "%s", diagnostic->text);
    }
}

void config_file_alert(struct engine *engine, const GPtrArray *diagnostics, const char *error)
{
    size_t count = 0;
    for (guint i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        if (diagnostic->is_error && !count++)
            error = diagnostic->text;
    }
    if (!error) {
        engine_end_alert(engine, ALERT_OF_CONFIG, "the config has been accepted");
        return;
    }
    g_autoptr(GString) text =
        g_string_new("the config was refused, and the last accepted one runs: ");
    g_string_append(text, error);
    if (count > 1)
        g_string_append_printf(text, " (and %zu more)", count - 1);
    engine_alert(engine, ALERT_OF_CONFIG, ALERT_CONFIG, text->str);
}

static bool has_error(const GPtrArray *diagnostics)
{
    for (guint i = 0; i < diagnostics->len; i++)
        if (((const struct diagnostic *)diagnostics->pdata[i])->is_error)
            return true;
    return false;
}

int config_file_check(const struct options *options)
{
    const char *path = options_main_file(options);
    g_autofree char *error = NULL;
    struct runner *runner = system_runner_new(&(struct runner_options){ 0 }, &error);
    if (!runner) {
        fprintf(stderr, "tpoold: %s\n", error);
        return EXIT_FAILURE;
    }

    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_file_load(options, runner, &diagnostics);
    config = crontabs_add_once(config, options->crontab_path, NULL, diagnostics);
    /* The host's crontabs are other people's, and no reason to refuse the config. */
    if (options->crontab_path && has_error(diagnostics))
        config_unref(g_steal_pointer(&config));
    for (guint i = 0; i < diagnostics->len; i++)
        fprintf(stderr, "%s\n", ((const struct diagnostic *)diagnostics->pdata[i])->text);
    if (config)
        printf("%s is valid: %zu task%s\n", path, config_written_tasks(config),
               plural(config_written_tasks(config)));

    int status = config ? EXIT_SUCCESS : EX_CONFIG;
    config_unref(config);
    system_runner_free(runner);
    return status;
}
