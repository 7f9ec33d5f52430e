/* Cuts a config's text into tokens, and finds what is wrong inside a string, comment or number. */
#pragma once

#include "config/findings.h"

enum token_kind {
    TOKEN_END,
    TOKEN_BROKEN, /* reported; nothing after it can be trusted */
    TOKEN_STRING,
    TOKEN_WORD, /* a name, a number, true or false, or text that lacks its quotes */
    TOKEN_MARK, /* one of = : ; , { } [ ] ( ) */
};

struct token {
    enum token_kind kind;
    const char *text;
    size_t length;
    struct position at;
    unsigned column;
};

/* The text ends with its only NUL. */
struct lexer {
    struct findings *findings;
    const char *next;
    const char *line_start;
    struct position at;
};

struct token lexer_next(struct lexer *lexer);

/* Goes back to a word, and skips it with the rest of the value that it begins. */
void lexer_skip_value(struct lexer *lexer, const struct token *word, bool ends_at_comma);

/* Appends a token in a spelling that all versions of libconfig read alike.
 * Returns NULL, or what is wrong with it, having appended nothing. */
const char *token_append_string(const struct token *string, GString *out);
const char *token_append_literal(const struct token *word, GString *out);

/* NULL if the word can be a setting's name, else what is wrong with it. */
const char *token_check_name(const struct token *word);
