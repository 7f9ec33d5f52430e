#include "service/config_file.h"

#include "cgroup/pool_cgroups.h"
#include "fleet/module.h"
#include "supervise/init.h"
#include "supervise/system_runner.h"
#include "systemd/manager.h"

#include <systemd/sd-daemon.h>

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

struct load_options config_file_options(const struct options *options, struct runner *runner)
{
    bool has_scope = system_runner_only_checks(runner) || manager_started_us();
    return (struct load_options){
        .prepare = prepare,
        .context = runner,
        .now = g_get_real_time(),
        .stop_timeout = !options->config_path || is_served_as_init() ? CONTAINER_STOP_TIMEOUT : 0,
        .has_lone_crontab = options->crontab_path,
        .missing_controllers = CONTROLLERS_ALL & ~(has_scope ? controllers_on_offer() : 0),
        .lacks_systemd = sd_booted() <= 0,
    };
}

struct config *config_file_load(const struct options *options, struct runner *runner, GString *text,
                                GPtrArray **diagnostics)
{
    struct load_options how = config_file_options(options, runner);
    how.copy = text;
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
