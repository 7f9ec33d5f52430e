#include "config/guard.h"

#include "config/bounds.h"
#include "config/lexer.h"

enum previous { AFTER_SEPARATOR, AFTER_OPEN, AFTER_NAME, AFTER_ASSIGN, AFTER_STRING, AFTER_VALUE };

/* An open bracket. */
struct frame {
    char opener, closer; /* closer is NUL for the file itself */
    bool is_group;
    bool is_list; /* as handed to libconfig, whichever bracket was written */
    unsigned line, members;
    struct token name; /* of the setting that is being read */
};

struct guard {
    struct lexer lexer;
    struct guarded *result;
    struct frame frames[NESTING_MAX + 1], *frame;
    enum previous previous;
    struct piece entry, *piece; /* piece is the outline or entry */
    GString *out;
    unsigned out_line, values, outline_values, muted_line;
    size_t comma; /* the offset in out of the last one */
    bool stopped;
};

/* The innermost of our own keys around the current token. */
static const struct key *enclosing_key(const struct guard *guard)
{
    for (ptrdiff_t depth = guard->frame - guard->frames; depth >= 0; depth--) {
        const struct token *name = &guard->frames[depth].name;
        for (int section = 0; name->text && section < SECTION_COUNT; section++) {
            const struct key *key = key_find(section, name->text, name->length);
            if (key)
                return key;
        }
    }
    return NULL;
}

/* Once a line has stopped making sense, further complaints about it would only mislead. */
static void complain(struct guard *guard, const struct token *token, enum piece_state state,
                     const char *fault)
{
    guard->piece->state = MAX(guard->piece->state, state);
    if (token->at.line == guard->muted_line)
        return;
    if (state == PIECE_UNREADABLE)
        guard->muted_line = token->at.line;

    const struct key *key = enclosing_key(guard);
    g_autofree char *subject = token->kind == TOKEN_MARK
                                   ? g_strdup_printf("the %c", *token->text)
                                   : g_strdup(token->kind == TOKEN_END ? "the end" : "the text");
    findings_error(guard->lexer.findings, token->at, "%s%s%s at column %u %s", key ? key->name : "",
                   key ? ": " : "", subject, token->column, fault);
}

static void give_up(struct guard *guard, const struct token *token, const char *fault)
{
    complain(guard, token, PIECE_UNREADABLE, fault);
    guard->stopped = true;
}

/* libconfig's line numbers must match the file's. */
static void catch_up(struct guard *guard, unsigned line)
{
    for (; guard->out_line < line; guard->out_line++)
        g_string_append_c(guard->out, '\n');
}

static bool expects_name(const struct guard *guard)
{
    return guard->frame->is_group && guard->previous != AFTER_NAME &&
           guard->previous != AFTER_ASSIGN;
}

static bool follows_value(const struct guard *guard)
{
    return guard->previous == AFTER_STRING || guard->previous == AFTER_VALUE;
}

static void begin_value(struct guard *guard, const struct token *token)
{
    if (guard->previous == AFTER_NAME) {
        complain(guard, token, token->kind == TOKEN_WORD ? PIECE_UNREADABLE : PIECE_PATCHED,
                 "needs an = before it: settings are written key = value;");
        g_string_append_c(guard->out, '=');
    } else if (follows_value(guard)) {
        complain(guard, token, PIECE_PATCHED, "needs a comma before it");
        g_string_append_c(guard->out, ',');
    }
    if (++guard->values > VALUES_MAX)
        give_up(guard, token, "is past the limit of " G_STRINGIFY(VALUES_MAX) " values");
}

static void append_or_replace(struct guard *guard, const struct token *token, const char *fault)
{
    if (fault) {
        complain(guard, token, PIECE_PATCHED, fault);
        g_string_append(guard->out, "\"" GUARD_PLACEHOLDER "\"");
    }
}

static void take_string(struct guard *guard, const struct token *token)
{
    if (guard->previous == AFTER_STRING) {
        if (!guard->frame->is_group)
            findings_warning(guard->lexer.findings, token->at,
                             "the string at column %u is joined to the one before it; "
                             "is a comma missing?",
                             token->column);
    } else if (expects_name(guard)) {
        complain(guard, token, PIECE_UNREADABLE,
                 "is a string where a key belongs; keys take no quotes, and several values "
                 "go in brackets: [\"a\", \"b\"]");
    } else {
        begin_value(guard, token);
    }
    const char *fault = token_append_string(token, guard->out);
    if (fault)
        guard->out_line = token->at.line;
    else
        guard->out_line = guard->lexer.at.line;
    append_or_replace(guard, token, fault);
    guard->previous = AFTER_STRING;
}

static void take_name(struct guard *guard, const struct token *token)
{
    const char *fault = token_check_name(token);
    guard->frame->name = (struct token){ 0 };
    if (fault) {
        complain(guard, token, PIECE_UNREADABLE, fault);
    } else if (++guard->frame->members > GROUP_MEMBERS_MAX) {
        give_up(guard, token, "is past the limit of " G_STRINGIFY(GROUP_MEMBERS_MAX) " keys");
    }
    guard->frame->name = *token;
    g_string_append_c(guard->out, ' ');
    g_string_append_len(guard->out, token->text, token->length);
    guard->previous = AFTER_NAME;
}

static void take_word(struct guard *guard, const struct token *token)
{
    if (guard->previous == AFTER_STRING && token->text[-1] == '"') {
        complain(guard, token, PIECE_UNREADABLE,
                 "follows a closing quote; add a missing \", or write \\\" for a quote "
                 "inside a string");
    } else if (expects_name(guard)) {
        take_name(guard, token);
        return;
    }
    begin_value(guard, token);
    const char *fault = token_append_literal(token, guard->out);
    append_or_replace(guard, token, fault);
    if (fault && guard->piece->state != PIECE_UNREADABLE)
        lexer_skip_value(&guard->lexer, token, !guard->frame->is_group);
    guard->previous = AFTER_VALUE;
}

/* What the list that is being opened or read holds, if it is `pools` or `tasks`. */
static enum config_section listed_section(const struct guard *guard)
{
    const struct token *name = &guard->frames[0].name;
    const struct key *key = name->text ? key_find(SECTION_TOP, name->text, name->length) : NULL;
    return key && key->type == &entries_value ? key->members : SECTION_TOP;
}

static void begin_entry(struct guard *guard, const struct token *token)
{
    g_string_append(guard->out, "{}");
    guard->out = guard->result->entries_text;
    guard->entry = (struct piece){
        .section = listed_section(guard),
        .start = token->at,
        .offset = guard->out->len,
    };
    guard->piece = &guard->entry;
    guard->outline_values = guard->values - 1;
    guard->values = 0;
}

static void end_entry(struct guard *guard, const struct token *token)
{
    g_string_append_c(guard->out, '\0');
    g_array_append_val(guard->result->entries, guard->entry);
    guard->out = guard->result->outline_text;
    guard->out_line = guard->entry.start.line;
    guard->piece = &guard->result->outline;
    guard->values = guard->outline_values;
    guard->result->has_too_many_entries = guard->result->entries->len > TASKS_MAX + POOLS_MAX;
    if (guard->result->has_too_many_entries)
        give_up(guard, token, "is past the limit of " G_STRINGIFY(TASKS_MAX) " tasks");
}

static void take_opener(struct guard *guard, const struct token *token)
{
    char opener = *token->text;
    struct frame *outer = guard->frame;
    if (outer == &guard->frames[NESTING_MAX]) {
        give_up(guard, token, "is nested more than " G_STRINGIFY(NESTING_MAX) " deep");
        return;
    }
    if (expects_name(guard)) {
        g_autofree char *fault =
            outer->closer
                ? g_strdup_printf("has no key; does the { on line %u lack its }?", outer->line)
                : g_strdup("has no key; a config reads tasks = ( { name = ...; } );");
        give_up(guard, token, fault);
        return;
    }
    begin_value(guard, token);
    if (!outer->is_group && !outer->is_list) {
        complain(guard, token, PIECE_PATCHED,
                 "is inside [ ], which holds plain values only; use ( ) for this list");
        outer->is_list = true;
    }

    /* An array goes on as a list, which takes the same and never calls it a mix of types. */
    if (opener == '{' && outer == &guard->frames[1] && !outer->is_group &&
        listed_section(guard) != SECTION_TOP)
        begin_entry(guard, token);
    else
        g_string_append_c(guard->out, opener == '{' ? '{' : '(');
    *++guard->frame = (struct frame){
        .opener = opener,
        .closer = opener == '(' ? ')' : opener + 2, /* so ASCII pairs the other two */
        .is_group = opener == '{',
        .is_list = opener == '(',
        .line = token->at.line,
    };
    guard->previous = AFTER_OPEN;
}

static void check_setting_is_whole(struct guard *guard, const struct token *token)
{
    if (guard->previous == AFTER_ASSIGN)
        complain(guard, token, PIECE_UNREADABLE, "comes where a value belongs");
    else if (guard->previous == AFTER_NAME)
        complain(guard, &guard->frame->name, PIECE_UNREADABLE,
                 "is not a setting; write key = value; with text in double quotes");
}

static void take_closer(struct guard *guard, const struct token *token)
{
    struct frame *frame = guard->frame;
    if (*token->text != frame->closer) {
        g_autofree char *fault = frame->closer
                                     ? g_strdup_printf("comes before the %c on line %u has its %c",
                                                       frame->opener, frame->line, frame->closer)
                                     : g_strdup("closes nothing; remove it");
        give_up(guard, token, fault);
        return;
    }
    check_setting_is_whole(guard, token);
    if (!frame->is_group && guard->previous == AFTER_SEPARATOR)
        guard->out->str[guard->comma] = ' '; /* libconfig 1.5 takes no trailing comma */

    if (frame == &guard->frames[2] && guard->piece == &guard->entry)
        end_entry(guard, token);
    else
        g_string_append_c(guard->out, frame->is_group ? '}' : ')');
    guard->frame--;
    guard->previous = AFTER_VALUE;
}

static void take_separator(struct guard *guard, const struct token *token)
{
    if (guard->previous == AFTER_SEPARATOR || guard->previous == AFTER_OPEN) {
        complain(guard, token, PIECE_PATCHED, "has nothing before it; remove it");
        return;
    }
    check_setting_is_whole(guard, token);
    if (*token->text == ';' && !guard->frame->is_group) {
        g_autofree char *fault =
            g_strdup_printf("is inside the list that opens on line %u; separate its items with "
                            "commas, and end it with %c",
                            guard->frame->line, guard->frame->closer);
        complain(guard, token, PIECE_PATCHED, fault);
    }
    guard->comma = guard->out->len;
    g_string_append_c(guard->out, ',');
    guard->frame->name = (struct token){ 0 };
    guard->previous = AFTER_SEPARATOR;
}

static void take_assignment(struct guard *guard, const struct token *token)
{
    if (guard->previous != AFTER_NAME)
        complain(guard, token, PIECE_UNREADABLE,
                 guard->frame->is_group
                     ? "has no key before it; text that holds it needs double quotes"
                     : "is inside a list; settings go in { }, and text in double quotes");
    g_string_append_c(guard->out, '=');
    guard->previous = AFTER_ASSIGN;
}

static void take_end(struct guard *guard, const struct token *token)
{
    const struct frame *frame = guard->frame;
    if (frame->closer) {
        findings_error(guard->lexer.findings, (struct position){ token->at.file, frame->line },
                       "the %c that opens here is never closed; add its %c", frame->opener,
                       frame->closer);
        guard->stopped = true;
    } else if (guard->previous == AFTER_NAME || guard->previous == AFTER_ASSIGN) {
        complain(guard, frame->name.text ? &frame->name : token, PIECE_UNREADABLE,
                 "has no value; write key = value;");
    }
}

static void take(struct guard *guard, const struct token *token)
{
    catch_up(guard, token->at.line);
    switch (*token->text) {
    case '\0':
        take_end(guard, token);
        break;
    case '"':
        take_string(guard, token);
        break;
    case '{':
    case '[':
    case '(':
        take_opener(guard, token);
        break;
    case '}':
    case ']':
    case ')':
        take_closer(guard, token);
        break;
    case ';':
    case ',':
        take_separator(guard, token);
        break;
    case '=':
    case ':':
        take_assignment(guard, token);
        break;
    default:
        take_word(guard, token);
    }
}

void guard_text(struct guarded *guarded, const char *text, unsigned file, struct findings *findings)
{
    struct position start = { file, 1 };
    *guarded = (struct guarded){
        .outline = { .section = SECTION_TOP, .start = start },
        .outline_text = g_string_new(NULL),
        .entries = g_array_new(false, false, sizeof(struct piece)),
        .entries_text = g_string_new(NULL),
    };
    struct guard guard = {
        .lexer = { .findings = findings, .next = text, .line_start = text, .at = start },
        .result = guarded,
        .frames = { { .is_group = true } },
        .frame = guard.frames,
        .piece = &guarded->outline,
        .out = guarded->outline_text,
        .out_line = 1,
    };

    struct token token;
    do {
        token = lexer_next(&guard.lexer);
        if (token.kind == TOKEN_BROKEN || findings_overflow(findings))
            guard.stopped = true;
        else
            take(&guard, &token);
    } while (token.kind != TOKEN_END && !guard.stopped);
    if (guard.stopped)
        guarded->outline.state = PIECE_UNREADABLE;
}

void guarded_clear(struct guarded *guarded)
{
    g_string_free(guarded->outline_text, true);
    g_array_unref(guarded->entries);
    g_string_free(guarded->entries_text, true);
}
