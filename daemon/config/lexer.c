#include "config/lexer.h"

#include "config/words.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MARKS "=:;,{}[]()"
#define DIGITS "0123456789"

static void advance(struct lexer *lexer, const char *to)
{
    const char *newline;
    while ((newline = memchr(lexer->next, '\n', to - lexer->next))) {
        lexer->at.line++;
        lexer->next = lexer->line_start = newline + 1;
    }
    lexer->next = to;
}

static bool starts_comment(const char *text)
{
    return text[0] == '#' || (text[0] == '/' && (text[1] == '/' || text[1] == '*'));
}

/* The length of a space outside ASCII, or 0. Web pages and joined files leave these behind. */
static size_t odd_space_length(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return 0;
    gunichar character = g_utf8_get_char_validated(text, -1);
    bool is_space =
        character == 0x200b || character == 0xfeff ||
        (g_unichar_validate(character) && g_unichar_type(character) == G_UNICODE_SPACE_SEPARATOR);
    return is_space ? g_utf8_next_char(text) - text : 0;
}

/* A comment that was left open may still end, at a later comment or inside a cron expression,
 * and would silently take the tasks between with it. */
static bool skip_block_comment(struct lexer *lexer)
{
    const char *end = lexer->next + 2;
    for (; *end && !(end[0] == '*' && end[1] == '/'); end++)
        if (end[0] == '/' && end[1] == '*' && g_ascii_isspace(end[-1]) && end[2] != '/')
            break;

    const char *fault = NULL;
    if (*end == '\0')
        fault = "is never closed; end it with */";
    else if (*end == '/')
        fault = "is not closed before the next /*; end it with */, or comment lines out with #";
    else if (g_ascii_isdigit(end[2]) && (end[-1] == '"' || end[-1] == ' '))
        fault = "ends inside a cron expression, at its */; comment lines out with # instead";
    if (fault) {
        findings_error(lexer->findings, lexer->at, "the comment that opens here %s", fault);
        return false;
    }
    advance(lexer, end + 2);
    return true;
}

static bool skip_blanks(struct lexer *lexer)
{
    for (;;) {
        char character = *lexer->next;
        if (character == ' ' || character == '\t' || character == '\f') {
            lexer->next++;
        } else if (character == '\n') {
            lexer->line_start = ++lexer->next;
            lexer->at.line++;
        } else if (odd_space_length(lexer->next)) {
            lexer->next += odd_space_length(lexer->next);
        } else if (!starts_comment(lexer->next)) {
            return true;
        } else if (character == '#' || lexer->next[1] == '/') {
            lexer->next = strchrnul(lexer->next, '\n');
        } else if (!skip_block_comment(lexer)) {
            return false;
        }
    }
}

/* Strings may span lines, so one that was left open ends where the next one begins. What follows
 * it then is that one's text, or nothing at all. */
static enum token_kind scan_string(struct lexer *lexer)
{
    struct position opened = lexer->at;
    const char *end = lexer->next + 1;
    while (*(end += strcspn(end, "\"\\")) == '\\')
        end += end[1] ? 2 : 1;

    if (*end) {
        advance(lexer, ++end);
        if (lexer->at.line == opened.line || strchr(" \t\n;,)]}\"", *end) || starts_comment(end) ||
            odd_space_length(end))
            return TOKEN_STRING;
    }
    findings_error(lexer->findings, opened,
                   "a string on this line is not closed; add the missing \", "
                   "or write \\\" for a quote inside it");
    return TOKEN_BROKEN;
}

struct token lexer_next(struct lexer *lexer)
{
    if (!skip_blanks(lexer))
        return (struct token){ .kind = TOKEN_BROKEN };

    struct token token = {
        .text = lexer->next,
        .at = lexer->at,
        .column = lexer->next - lexer->line_start + 1,
    };
    if (*token.text == '\0') {
        token.kind = TOKEN_END;
    } else if (*token.text == '"') {
        token.kind = scan_string(lexer);
    } else if (strchr(MARKS, *token.text)) {
        token.kind = TOKEN_MARK;
        lexer->next++;
    } else {
        token.kind = TOKEN_WORD;
        do
            lexer->next++;
        while (g_ascii_isalnum(*lexer->next) ||
               (!strchr(MARKS " \t\f\n\"", *lexer->next) && !starts_comment(lexer->next) &&
                !odd_space_length(lexer->next)));
    }
    token.length = lexer->next - token.text;
    return token;
}

void lexer_skip_value(struct lexer *lexer, const struct token *word, bool ends_at_comma)
{
    const char *end = word->text;
    char quote = '\0';
    for (unsigned depth = 0; *end && *end != '\n'; end++) {
        if (quote)
            quote = *end == quote ? '\0' : quote;
        else if (*end == '\'' || *end == '"')
            quote = *end;
        else if (strchr("{[(", *end))
            depth++;
        else if (depth > 0)
            depth -= strchr("}])", *end) != NULL;
        else if (strchr(ends_at_comma ? ",;}])" : ";}])", *end))
            break;
    }
    lexer->next = end;
}

const char *token_append_string(const struct token *string, GString *out)
{
    size_t start = out->len;
    const char *next = string->text, *end = next + string->length, *escape;
    while ((escape = memchr(next, '\\', end - next))) {
        if (g_ascii_strncasecmp(escape, "\\x00", 4) == 0) {
            g_string_truncate(out, start);
            return "holds \\x00, which no string can; write \\\\x00 to pass it on as text";
        }
        g_string_append_len(out, next, escape + 1 - next);
        /* Only libconfig 1.8 decodes these, which would change what `grep '\b'` does. */
        if (strchr("abv", escape[1]))
            g_string_append_c(out, '\\');
        g_string_append_c(out, escape[1]);
        next = escape + 2;
    }
    g_string_append_len(out, next, end - next);
    return NULL;
}

static const char *check_quotes(const struct token *word)
{
    static const char *const curly[] = { "‘", "’", "“", "”", "„", "«" };
    if (memchr(word->text, '\'', word->length))
        return "has single quotes; strings take double quotes: \"...\"";
    for (size_t i = 0; i < G_N_ELEMENTS(curly); i++)
        if (memmem(word->text, word->length, curly[i], strlen(curly[i])))
            return "has curly quotes; retype them as plain double quotes: \"...\"";
    return NULL;
}

static bool is_word(const struct token *word, const char *keyword)
{
    return spells_keyword(word->text, word->length, keyword);
}

static bool is_boolean(const struct token *word)
{
    return is_word(word, "true") || is_word(word, "false");
}

const char *token_check_name(const struct token *word)
{
    bool is_name = g_ascii_isalpha(word->text[0]) && !is_boolean(word);
    for (const char *next = word->text; is_name && next < word->text + word->length; next++)
        is_name = g_ascii_isalnum(*next) || *next == '_' || *next == '-';
    if (is_name)
        return NULL;
    if (is_word(word, "@include"))
        return "is an @include, which is not supported; "
               "put the file in the drop-in folder (X.d/ for X.conf)";
    const char *fault = check_quotes(word);
    return fault ? fault : "is not a setting; write key = value; and start comments with #";
}

/* In decimal and marked as 64 bits wide: libconfig 1.5 silently wraps an unmarked integer at 32
 * bits, and 1.8 reads 0xFFFFFFFFL as -1. */
static const char *append_integer(const struct token *word, unsigned base, GString *out)
{
    errno = 0;
    long long number = strtoll(word->text, NULL, base);
    if (errno)
        return "is too large a number";
    g_string_append_printf(out, "%lldL", number);
    return NULL;
}

static bool ends_integer(const struct token *word, const char *end)
{
    return end + MIN(strspn(end, "L"), 2) == word->text + word->length;
}

static bool is_fraction(const struct token *word, const char *digits)
{
    char *end;
    g_ascii_strtod(word->text, &end);
    return end == word->text + word->length && digits + strspn(digits, DIGITS ".eE+-") == end;
}

const char *token_append_literal(const struct token *word, GString *out)
{
    const char *digits = word->text + (*word->text == '-' || *word->text == '+');
    size_t count = strspn(digits, DIGITS);
    if (count > 0 && ends_integer(word, digits + count)) {
        if (count > 1 && *digits == '0')
            return "is a number with a leading zero; drop it, or quote a mode, as in \"022\"";
        return append_integer(word, 10, out);
    }
    if (g_ascii_strncasecmp(word->text, "0x", 2) == 0) {
        count = strspn(word->text + 2, DIGITS "abcdefABCDEF");
        if (count > 0 && ends_integer(word, word->text + 2 + count))
            return append_integer(word, 16, out);
    }
    if (is_boolean(word) || is_fraction(word, digits)) {
        g_string_append_len(out, word->text, word->length);
        return NULL;
    }

    if (is_word(word, "yes") || is_word(word, "no") || is_word(word, "on") || is_word(word, "off"))
        return "is not a value here; write true or false";
    const char *fault = check_quotes(word);
    if (fault)
        return fault;
    if (count > 0 && (digits[count] == '_'))
        return "is a number with separators; write digits only";
    return count > 0 ? "needs double quotes, as in \"30s\"" : "needs double quotes: \"...\"";
}
