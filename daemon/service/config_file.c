#include "service/config_file.h"

#include "base/fd.h"
#include "cgroup/pool_cgroups.h"
#include "config/trust.h"
#include "fleet/session.h"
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

/* The last accepted config */

static char *copy_path(const char *state_dir)
{
    return g_build_filename(state_dir, "accepted-config", NULL);
}

static GBytes *read_copy(const char *path, char **distrust)
{
    int fd = trusted_open(path, NULL, distrust);
    g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);
    fd_close(&fd);
    return file ? g_mapped_file_get_bytes(file) : NULL;
}

void accepted_config_keep(const struct options *options, const GString *text,
                          struct event_bus *events)
{
    if (!options->config_path)
        return;
    g_autofree char *path = copy_path(options->state_dir);
    g_autofree char *distrust = NULL;
    g_autoptr(GBytes) old = read_copy(path, &distrust);
    g_autoptr(GBytes) new = g_bytes_new_static(text->str, text->len);
    g_autoptr(GError) error = NULL;
    if ((old && g_bytes_equal(old, new)) ||
        g_file_set_contents_full(path, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_CONSISTENT,
                                 0600, &error))
        return;

    /* An older one could bring back a task that was removed on purpose. */
    unlink(path);
    event_bus_say(events, EVENT_CONFIG_WARNING,
                  "no copy of the config is kept for a start that finds errors in it: %s",
                  error->message);
}

static struct config *load_copy(const struct options *options, struct runner *runner,
                                GPtrArray **diagnostics, char **distrust)
{
    const char *path = options->config_path;
    g_autofree char *copy = copy_path(options->state_dir);
    g_autoptr(GBytes) text = read_copy(copy, distrust);
    struct load_options how = config_file_options(options, runner);
    return text && path ? config_load_copy(path, text, &how, diagnostics) : NULL;
}

struct config *accepted_config_load(const struct options *options, struct runner *runner,
                                    struct event_bus *events)
{
    g_autoptr(GPtrArray) diagnostics = NULL;
    g_autofree char *distrust = NULL;
    struct config *config = load_copy(options, runner, &diagnostics, &distrust);
    if (distrust)
        event_bus_say(events, EVENT_CONFIG_ERROR, "the last accepted config is not used: %s",
                      distrust);
    if (config)
        event_bus_say(events, EVENT_NOTICE, "%s has errors, so the last accepted config runs",
                      options->config_path);
    else if (diagnostics)
        event_bus_say(events, EVENT_CONFIG_ERROR, "the last accepted config has errors too");
    return config;
}

struct config *accepted_config_read(const struct options *options, struct runner *runner)
{
    g_autoptr(GPtrArray) diagnostics = NULL;
    g_autofree char *distrust = NULL;
    return options->config_path ? load_copy(options, runner, &diagnostics, &distrust)
                                : config_file_load(options, runner, NULL, &diagnostics);
}

/* Crontabs */

struct config *crontabs_load(struct crontab_set *set, struct config *base, struct event_bus *events,
                             GPtrArray *diagnostics)
{
    if (!base)
        return NULL;
    g_autoptr(GPtrArray) own = diagnostics_new();
    struct config *config = crontab_set_load(set, base, own);
    config_unref(base);
    config_file_report(events, own);
    for (unsigned i = 0; diagnostics && i < own->len; i++)
        diagnostics_add(diagnostics, false, "%s", ((struct diagnostic *)own->pdata[i])->text);
    return config;
}

static void mail_owner(void *engine, const char *owner, const char *path, const char *errors)
{
    g_autofree char *subject =
        g_strdup_printf("tpoold on %s: errors in %s", g_get_host_name(), path);
    g_autofree char *body =
        g_strconcat("What is listed here is left out. All else runs as usual.\n\n", errors, NULL);
    engine_mail(engine, owner, subject, body);
}

void crontabs_settle(struct crontab_set *set, struct engine *engine)
{
    crontab_set_settle(set, mail_owner, engine);
}

void crontabs_follow(struct crontab_set *set, struct engine *engine, struct event_bus *events)
{
    g_autoptr(GPtrArray) diagnostics = diagnostics_new();
    struct config *config = crontab_set_refresh(set, diagnostics);
    config_file_report(events, diagnostics);

    /* With the same pools, only a daemon that is stopping can refuse it. */
    g_autofree char *error = NULL;
    G_GNUC_UNUSED g_autoptr(GPtrArray) changes =
        config ? engine_reload(engine, config, false, &error) : NULL;
    if (!error)
        crontabs_settle(set, engine);
    config_unref(config);
}
