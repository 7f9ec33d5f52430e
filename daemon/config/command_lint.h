/* Mistakes in the text of a command. Nothing here looks at the host. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* A copy of the same length, with '_' for each byte that is quoted, escaped, in a comment or in a
 * here-document. What is left is the shell's syntax. */
char *shell_syntax(const char *command);

bool syntax_has_pipeline(const char *syntax);

/* The first thing that only bash understands, or NULL. */
const char *syntax_find_bashism(const char *syntax);

/* The first character that looks like ASCII where it stands and is not, or 0. */
gunichar find_lookalike(const char *text);

#define LOOKALIKE_WARNING                                                                        \
    "holds U+%04X, which only looks like a plain character, as in text pasted from a web page; " \
    "type it again"
