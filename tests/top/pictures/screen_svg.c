/* screen-svg COLUMNS: turns the output of `tmux capture-pane -peN` into an SVG. */
#include "ctl/simulate/report.h"
#include "ctl/style.h"

#include <stdio.h>
#include <stdlib.h>

enum { CELL_WIDTH = 9, CELL_HEIGHT = 19, BASELINE = 14, MARGIN = 14, DEFAULT = 9 };

static const char *const colours[] = { "#0d1117", "#ff7b72", "#56d364", "#e3b341", "#58a6ff",
                                       "#bc8cff", "#6cc5d0", "#d5dbe1", "#d5dbe1" };

struct pen {
    int ink, paper;
    bool bold, dim, reverse;
};

static const struct pen plain = { .ink = DEFAULT, .paper = DEFAULT };

/* Reads the numbers of an SGR sequence, and returns what follows it. */
static char *change_pen(struct pen *pen, char *codes)
{
    do {
        int code = (int)strtol(codes, &codes, 10);
        if (code == 0)
            *pen = plain;
        pen->bold |= code == 1;
        pen->dim |= code == 2;
        pen->reverse |= code == 7;
        if (code / 10 == 3 || code / 10 == 4)
            *(code < 40 ? &pen->ink : &pen->paper) = code % 10;
    } while (*codes++ == ';');
    return codes;
}

/* Each character is placed by itself, so that the grid holds in any font. */
static void draw_text(GString *out, const struct pen *pen, int x, int y, const char *text)
{
    const char *ink = colours[pen->ink == DEFAULT ? 7 : pen->ink];
    const char *paper = colours[pen->paper == DEFAULT ? 0 : pen->paper];
    if (pen->reverse || pen->paper != DEFAULT)
        g_string_append_printf(out, "<rect x='%d' y='%d' width='%zu' height='%d' fill='%s'/>\n", x,
                               y, style_width(text) * CELL_WIDTH, CELL_HEIGHT,
                               pen->reverse ? ink : paper);
    g_string_append_printf(out, "<text y='%d' fill='%s'%s%s>", y + BASELINE,
                           pen->reverse ? paper : ink, pen->bold ? " font-weight='bold'" : "",
                           pen->dim ? " opacity='.55'" : "");
    for (; *text; text = g_utf8_next_char(text)) {
        g_autofree char *character = g_utf8_substring(text, 0, 1);
        if (*text != ' ') {
            g_string_append_printf(out, "<tspan x='%d'>", x);
            svg_append_text(out, character);
            g_string_append(out, "</tspan>");
        }
        x += (int)style_width(character) * CELL_WIDTH;
    }
    g_string_append(out, "</text>\n");
}

static void draw_line(GString *out, struct pen *pen, int y, char *line)
{
    for (int x = MARGIN; *line && *line != '\n';) {
        if (g_str_has_prefix(line, "\033[")) {
            line = change_pen(pen, line + 2);
            continue;
        }
        g_autofree char *text = g_strndup(line, 1 + strcspn(line + 1, "\033\n"));
        draw_text(out, pen, x, y, text);
        x += (int)style_width(text) * CELL_WIDTH;
        line += strlen(text);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return EXIT_FAILURE;
    g_autoptr(GString) body = g_string_new(NULL);
    g_autofree char *line = NULL;
    struct pen pen = plain;
    int y = MARGIN;
    for (size_t size = 0; getline(&line, &size, stdin) > 0; y += CELL_HEIGHT)
        draw_line(body, &pen, y, line);

    int width = (int)strtol(argv[1], NULL, 10) * CELL_WIDTH + 2 * MARGIN, height = y + MARGIN;
    printf("<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'\n"
           " font-family='DejaVu Sans Mono, Menlo, Consolas, monospace' font-size='15'>\n"
           "<rect width='100%%' height='100%%' rx='8' fill='%s'/>\n%s</svg>\n",
           width, height, width, height, colours[0], body->str);
    return EXIT_SUCCESS;
}
