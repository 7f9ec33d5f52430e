#include "config/command_lint.h"

#include <string.h>

/* Returns the quote that closes the one at `open`, or the end of the text. */
static char *closing_quote(char *open)
{
    char *next = open + 1;
    for (; *next && *next != *open; next++)
        next += *open == '"' && next[0] == '\\' && next[1];
    return next;
}

/* Within double quotes the names of variables stay, since they are still expanded. */
static void mask_quoted(char *start, const char *end, bool keeps_variables)
{
    for (char *next = start; next < end; next++) {
        if (keeps_variables && *next == '\\' && next + 1 < end)
            *next++ = '_';
        if (keeps_variables && *next == '$' && next[-1] != '_')
            next += strspn(next + 1, G_CSET_A_2_Z);
        else
            *next = '_';
    }
}

char *shell_syntax(const char *command)
{
    char *syntax = g_strdup(command);
    for (char *next = syntax; *(next += strcspn(next, "\\'\"#<"));) {
        char *end = next + 1;
        if (*next == '\\') {
            end += *end != '\0';
            memset(next, '_', end - next);
        } else if (*next == '\'' || *next == '"') {
            end = closing_quote(next);
            mask_quoted(next + 1, end, *next == '"');
            end += *end != '\0';
        } else if (*next == '#' && (next == syntax || g_ascii_isspace(next[-1]))) {
            end = strchrnul(next, '\n');
            memset(next, '_', end - next);
        } else if (g_str_has_prefix(next, "<<<")) {
            end += 2;
        } else if (g_str_has_prefix(next, "<<")) {
            char *document = strchrnul(next, '\n');
            memset(document, '_', strlen(document));
        }
        next = end;
    }
    return syntax;
}

bool syntax_has_pipeline(const char *syntax)
{
    for (const char *bar = syntax; (bar = strchr(bar, '|')); bar += 2)
        if (bar[1] != '|')
            return true;
    return false;
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strncmp(text, word, length) == 0 && !word[length];
}

static const char *word_among(const char *text, size_t length, const char *const *words)
{
    while (*words && !is_word(text, length, *words))
        words++;
    return *words;
}

static const char *find_bash_command(const char *syntax)
{
    static const char *const commands[] = {
        "[[",    "declare",   "disown", "function", "let",     "mapfile", "popd",
        "pushd", "readarray", "shopt",  "source",   "typeset", NULL,
    };
    static const char *const openers[] = {
        "!", "{", "do", "elif", "else", "if", "then", "until", "while", NULL,
    };
    for (const char *next = syntax; *(next += strspn(next, " \t\n;&|("));) {
        size_t length = strcspn(next, " \t\n;&|()");
        const char *command = word_among(next, length, commands);
        if (command)
            return command;
        next += word_among(next, length, openers) ? length : strcspn(next, "\n;&|(");
    }
    return NULL;
}

/* {a,b} or {1..3}, but not ${a:-b,c} or { a; b,c; } */
static bool has_brace_list(const char *syntax)
{
    for (const char *brace = syntax; (brace = strchr(brace, '{')); brace++) {
        size_t length = strcspn(brace + 1, "{} \t\n");
        if ((brace == syntax || brace[-1] != '$') && brace[1 + length] == '}' &&
            (memchr(brace + 1, ',', length) || memmem(brace + 1, length, "..", 2)))
            return true;
    }
    return false;
}

const char *syntax_find_bashism(const char *syntax)
{
    static const char *const marks[] = { "&>", "|&", "<<<", "<(", ">(", "$'", "$RANDOM", NULL };
    for (const char *const *mark = marks; strpbrk(syntax, "&<>$") && *mark; mark++)
        if (strstr(syntax, *mark))
            return *mark;
    return has_brace_list(syntax) ? "{a,b}" : find_bash_command(syntax);
}

/* A dash or a quote within prose is left alone, as is a word that is all in another script. */
static bool is_lookalike(gunichar character, char before, const char *after)
{
    bool starts_word = strchr(" \t\n=", before);
    if ((character >= 0x2010 && character <= 0x2015) || character == 0x2212)
        return !g_ascii_isdigit(before) && (g_ascii_isalnum(*after) || *after == '-');
    if (character >= 0x2018 && character <= 0x201f)
        return starts_word;
    if (character == 0x200b || character == 0xfeff || character == 0xad || character == 0x2060 ||
        character == 0x2215 || character == 0x2217 ||
        g_unichar_type(character) == G_UNICODE_SPACE_SEPARATOR)
        return true;
    GUnicodeScript script = g_unichar_get_script(character);
    bool is_fullwidth = character >= 0xff01 && character <= 0xff5e;
    return (is_fullwidth || script == G_UNICODE_SCRIPT_CYRILLIC ||
            script == G_UNICODE_SCRIPT_GREEK) &&
           (g_ascii_isalpha(before) || g_ascii_isalpha(*after));
}

gunichar find_lookalike(const char *text)
{
    for (const char *next = text; *next; next++) {
        if ((unsigned char)*next < 0xc0)
            continue;
        gunichar character = g_utf8_get_char_validated(next, -1);
        if (g_unichar_validate(character) &&
            is_lookalike(character, next == text ? ' ' : next[-1], g_utf8_next_char(next)))
            return character;
    }
    return 0;
}
