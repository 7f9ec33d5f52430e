/* Writing SVG in which users' text stays text. */
#pragma once

#include <glib.h>

/* Appends any bytes as the content of an element. */
void svg_append_text(GString *out, const char *text);
