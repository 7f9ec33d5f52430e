#include "service/accepted_config.h"

#include "base/fd.h"
#include "config/trust.h"
#include "service/config_file.h"

#include <errno.h>
#include <string.h>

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
