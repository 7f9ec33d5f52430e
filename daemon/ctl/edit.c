/* The config is edited as a copy, and replaced in one step only once the copy checks. */
#include "base/file.h"
#include "config/load.h"
#include "config/paths.h"
#include "ctl/client.h"
#include "ctl/commands.h"
#include "ctl/editor.h"
#include "supervise/system_runner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *config_option, *drop_in;

struct edit {
    char *config; /* the main file */
    char *file;   /* it or a drop-in */
    char *copy;
    GBytes *original; /* NULL for a new file */
    bool has_daemon;
};

static void edit_clear(struct edit *edit)
{
    g_free(edit->config);
    g_free(edit->file);
    g_free(edit->copy);
    g_bytes_unref(edit->original);
}

/* *bytes is NULL if there is no such file. */
static bool read_file(const char *path, GBytes **bytes)
{
    g_autoptr(GError) error = NULL;
    char *text;
    size_t length;
    *bytes =
        g_file_get_contents(path, &text, &length, &error) ? g_bytes_new_take(text, length) : NULL;
    if (!error || g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return true;
    command_fail("%s", error->message);
    return false;
}

/* Follows a link, and keeps the owner and mode: a config may hold secrets. */
static bool replace_file(const char *path, GBytes *bytes)
{
    g_autofree char *target = realpath(path, NULL);
    const char *real = target ? target : path;
    g_autofree char *folder = g_path_get_dirname(real);
    struct stat old = { .st_mode = 0600, .st_uid = geteuid(), .st_gid = getegid() };
    stat(real, &old);
    if (g_mkdir_with_parents(folder, 0755) == 0 &&
        file_replace(real, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), &old, true))
        return true;
    return !command_fail("cannot write %s: %s", real, g_strerror(errno));
}

static char *file_of_task(const char *name)
{
    json_t *request = client_request("show");
    wire_set_text(request, "task", name);
    g_autoptr(json_t) task = NULL;
    if (client_call(request, &task) != EXIT_SUCCESS)
        return NULL;
    const char *origin = wire_text(json_object_get(task, "config"), "origin");
    const char *colon = origin ? strrchr(origin, ':') : NULL;
    if (!colon)
        command_fail("task \"%s\" comes from no file", name);
    return colon ? g_strndup(origin, colon - origin) : NULL;
}

static char *file_of_drop_in(const char *config)
{
    g_autofree char *folder = drop_in_dir(config);
    return g_strconcat(folder, "/", drop_in, g_str_has_suffix(drop_in, ".conf") ? "" : ".conf",
                       NULL);
}

static int choose_file(struct edit *edit, const char *task)
{
    g_autoptr(json_t) daemon = NULL;
    int status = client_try(client_request("status"), NULL, NULL, &daemon);
    if (status != EXIT_SUCCESS && !config_option && (status != EXIT_NO_DAEMON || task))
        return client_report(daemon);

    g_autofree char *in_use = wire_to_bytes(json_object_get(daemon, "config"), NULL);
    edit->config = config_option ? g_canonicalize_filename(config_option, NULL)
                   : in_use      ? g_strdup(in_use)
                                 : default_config_path();
    edit->has_daemon = g_strcmp0(in_use, edit->config) == 0;
    edit->file = task      ? file_of_task(task)
                 : drop_in ? file_of_drop_in(edit->config)
                           : g_strdup(edit->config);
    if (!edit->file)
        return EXIT_FAILURE;
    if (task && !is_config_file(edit->config, edit->file))
        return command_fail("%s is a job of the crontab %s; edit that, or use crontab -e", task,
                            edit->file);
    if (access(edit->file, W_OK) < 0 && errno != ENOENT)
        return command_fail("cannot write %s: %s", edit->file, g_strerror(errno));
    return EXIT_SUCCESS;
}

static bool make_copy(struct edit *edit)
{
    g_autoptr(GError) error = NULL;
    if (!read_file(edit->file, &edit->original))
        return false;
    int fd = g_file_open_tmp("tpoold-XXXXXX.conf", &edit->copy, &error);
    size_t length = 0;
    const char *text = edit->original ? g_bytes_get_data(edit->original, &length) : NULL;
    if (fd >= 0 && fd_write_all(fd, text, length) && close(fd) == 0)
        return true;
    return !command_fail("cannot make a copy to edit: %s",
                         error ? error->message : g_strerror(errno));
}

/* Warnings are left to the reload, if one is to come. */
static bool checks(const struct edit *edit)
{
    g_autofree char *error = NULL;
    struct runner *runner = system_runner_new(&(struct runner_options){ 0 }, &error);
    if (!runner)
        return !command_fail("%s", error);

    struct load_options options = { system_runner_prepare, runner, .now = g_get_real_time() };
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config =
        config_load_candidate(edit->config, edit->file, edit->copy, &options, &diagnostics);
    bool ok = config != NULL;
    if (!ok || !edit->has_daemon)
        command_print_diagnostics(diagnostics);
    config_unref(config);
    system_runner_free(runner);
    return ok;
}

static bool is_original(const struct edit *edit, GBytes *text)
{
    if (text && edit->original)
        return g_bytes_equal(text, edit->original);
    return !edit->original && (!text || g_bytes_get_size(text) == 0);
}

static int say_not_reloaded(const char *why)
{
    g_autoptr(json_t) result = json_pack("{sb ss}", "reloaded", false, "message", why);
    if (common_options.json)
        command_print_json(result);
    else
        puts(why);
    return EXIT_SUCCESS;
}

static int install(const struct edit *edit, GBytes *text)
{
    g_autoptr(GBytes) present = NULL;
    if (!read_file(edit->file, &present))
        return EXIT_FAILURE;
    if (!is_original(edit, present))
        return command_fail("%s changed while you were editing it", edit->file);
    if (!replace_file(edit->file, text))
        return EXIT_FAILURE;
    if (!edit->has_daemon)
        return say_not_reloaded("Saved. No running daemon uses this config.");

    /* A config that the daemon refuses would keep it from starting next time. */
    int status = reload_daemon(false);
    if (status == EXIT_FAILURE &&
        (edit->original ? replace_file(edit->file, edit->original) : unlink(edit->file) == 0))
        command_warn("%s is back as it was", edit->file);
    return status;
}

static int edit_copy(const struct edit *edit)
{
    do {
        g_autoptr(GBytes) text = NULL;
        if (!editor_run(edit->copy) || !read_file(edit->copy, &text))
            return EXIT_FAILURE;
        if (!text || is_original(edit, text))
            return say_not_reloaded("Nothing changed.");
        if (checks(edit))
            return install(edit, text);
    } while (editor_wants_another_go());
    return command_fail("%s is unchanged", edit->file);
}

static void dispose_of_copy(const struct edit *edit, int status)
{
    g_autoptr(GBytes) text = NULL;
    if (status != EXIT_SUCCESS && read_file(edit->copy, &text) && text && !is_original(edit, text))
        command_warn("your version is in %s", edit->copy);
    else
        unlink(edit->copy);
}

static int edit_config(char **arguments)
{
    if (arguments[0] && (drop_in || config_option))
        return command_usage("a task names its own file, so it takes no --drop-in or --config");
    if (drop_in && (!*drop_in || *drop_in == '.' || strchr(drop_in, '/')))
        return command_usage("--drop-in takes a plain name, such as backups");

    struct edit edit = { 0 };
    int status = choose_file(&edit, arguments[0]);
    if (status == EXIT_SUCCESS)
        status = make_copy(&edit) ? edit_copy(&edit) : EXIT_FAILURE;
    if (edit.copy)
        dispose_of_copy(&edit, status);
    edit_clear(&edit);
    return status;
}

static const GOptionEntry options[] = {
    TEXT_OPTION("drop-in", 0, &drop_in, "NAME", "Edit or create NAME.conf among the drop-ins"),
    TEXT_OPTION("config", 'c', &config_option, "FILE", "The main config, if not the daemon's"),
    { 0 },
};

const struct command edit_command = {
    .name = "edit",
    .arguments = "[TASK]",
    .summary = "Edit the config, check it, then reload it",
    .details = "Opens $VISUAL or $EDITOR on a copy of the config, or of the file that defines\n"
               "TASK. The copy is installed only if it has no errors.",
    .max_arguments = 1,
    .options = options,
    .run = edit_config,
};
