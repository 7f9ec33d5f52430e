/* Files of NAME=value lines, with the quoting of systemd's EnvironmentFile=. */
#pragma once

#include "config/trust.h"

#include <glib.h>
#include <stdbool.h>

struct env_file {
    GPtrArray *variables; /* "NAME=value", in file order */

    /* The first line that may not mean what its writer meant, and why. 0 and NULL for none. */
    unsigned doubtful_line;
    const char *doubt;
};

/* An error names the path and the line, and never shows the file's text. user may be NULL. */
bool env_file_read(struct env_file *file, const char *path, const struct task_user *user,
                   char **error);
