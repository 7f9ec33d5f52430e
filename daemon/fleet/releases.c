/* Each line of the file is a lease's id, a space and a result's name. */
#include "fleet/releases.h"

#include "base/text.h"

#include <inttypes.h>
#include <unistd.h>

static char *releases_path(const char *state_dir)
{
    return g_build_filename(state_dir, "fleet-releases", NULL);
}

void releases_load(const char *state_dir, GQueue *releases)
{
    g_autofree char *path = releases_path(state_dir), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        char *rest;
        struct release release = { .lease = g_ascii_strtoull(*line, &rest, 10) };
        release.result = word_index(run_result_names, g_strchug(rest));
        if (release.lease && release.result != RESULT_NONE)
            g_queue_push_tail(releases, g_memdup2(&release, sizeof release));
    }
}

void releases_save(const char *state_dir, const GQueue *releases)
{
    g_autofree char *path = releases_path(state_dir);
    g_autoptr(GString) text = g_string_new(NULL);
    for (const GList *link = releases->head; link; link = link->next) {
        const struct release *release = link->data;
        g_string_append_printf(text, "%" PRIu64 " %s\n", release->lease,
                               run_result_names[release->result]);
    }
    if (text->len)
        g_file_set_contents_full(path, text->str, text->len, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
    else
        unlink(path);
}
