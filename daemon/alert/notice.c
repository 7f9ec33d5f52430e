#include "alert/notice.h"

#include "report/format.h"
#include "report/mail.h"
#include "report/shown_line.h"
#include "schedule/duration.h"

#include <inttypes.h>
#include <string.h>

/* Chat services cut or refuse a long message. */
enum { CHAT_LINES = 20, CHAT_LINE_CHARACTERS = 400, LISTED = 1000 };
enum { EXCERPT_BYTES = 1000, EXCERPTS = 3 };

#define ZERO_WIDTH_SPACE "\xe2\x80\x8b"

static const struct alert_record *alert_at(const struct notice *notice, size_t index)
{
    return notice->alerts->pdata[index];
}

static const char *state_of(const struct notice *notice)
{
    return notice->is_recovery ? "recovered" : "failing";
}

char *notice_title(const struct notice *notice)
{
    const struct alert_record *first = alert_at(notice, 0);
    if (notice->alerts->len > 1)
        return g_strdup_printf("%u alerts: %s", notice->alerts->len, state_of(notice));
    return g_strconcat(first->name, ": ",
                       notice->is_recovery ? state_of(notice) : alert_reason_names[first->reason],
                       NULL);
}

static char *heading_of(const struct notice *notice)
{
    g_autofree char *title = notice_title(notice);
    return g_strconcat("tpoold on ", g_get_host_name(), ": ", title, NULL);
}

char *notice_excerpt(GBytes *output)
{
    size_t length = 0;
    const char *start = output ? g_bytes_get_data(output, &length) : NULL;
    if (!length)
        return NULL;
    const char *end = start + length;
    GString *text = g_string_new(NULL);
    if (length > EXCERPT_BYTES) {
        g_string_append(text, "[...]\n");
        start = end - EXCERPT_BYTES;
        const char *newline = memchr(start, '\n', EXCERPT_BYTES / 2);
        start = newline ? newline + 1 : start;
    }
    shown_lines_append(text, start, end - start);
    return g_string_free(text, FALSE);
}

static char *sentence_of(const struct notice *notice, const struct alert_record *alert)
{
    usec_t end = notice->is_recovery ? alert->recovered_at : alert->last_wrong;
    g_autofree char *span = duration_format_rough(MAX(end - alert->since, 0));
    g_autofree char *raw =
        notice->is_recovery ? g_strdup_printf("%s is no longer failing, after %s: %s", alert->name,
                                              span, alert->recovery)
        : alert->count > 1 && alert->reason != ALERT_STUCK
            ? g_strdup_printf("%s (gone wrong %" PRIu64 " times in %s)", alert->text, alert->count,
                              span)
            : g_strconcat(alert->text, alert->told_at && !alert->has_news ? " (a reminder)" : NULL,
                          NULL);
    return text_printable(raw, -1);
}

static const char *excerpt_of(const struct notice *notice, size_t index)
{
    bool is_shown = notice->with_output && !notice->is_recovery && index < EXCERPTS;
    return is_shown ? alert_at(notice, index)->output : NULL;
}

static void add_ending(GString *text, const struct notice *notice, size_t shown)
{
    const struct alert_record *first = alert_at(notice, 0);
    if (notice->alerts->len > shown)
        g_string_append_printf(text, "and %zu more\n", notice->alerts->len - shown);
    if (notice->is_recovery)
        return;
    if (notice->alerts->len == 1 && first->run)
        g_string_append_printf(text, "See: tpoolctl logs %" PRIu64 "\n", first->run);
    else
        g_string_append(text, "See: tpoolctl alerts\n");
}

GBytes *notice_mail(const struct notice *notice, const char *const *to)
{
    g_autoptr(GString) body = g_string_new(NULL);
    for (size_t i = 0; i < MIN(notice->alerts->len, LISTED); i++) {
        g_autofree char *sentence = sentence_of(notice, alert_at(notice, i));
        g_string_append_printf(body, "%s\n", sentence);
        if (excerpt_of(notice, i))
            g_string_append_printf(body, "\nOutput:\n%s\n", excerpt_of(notice, i));
    }
    add_ending(body, notice, LISTED);
    g_autofree char *subject = heading_of(notice);
    return mail_compose_text(to, subject, body->str);
}

/* Slack and Mattermost read mentions, links and code marks out of a message. The three entities are
 * theirs; an invisible space breaks up the rest. */
static void add_for_chat(GString *out, const char *text, size_t most_characters)
{
    for (; *text && most_characters-- > 0; text = g_utf8_next_char(text)) {
        if (strchr("&<>", *text))
            g_string_append(out, *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : "&gt;");
        else
            g_string_append_unichar(out, g_utf8_get_char(text));
        if (strchr("@`", *text) || g_str_has_prefix(text, "]("))
            g_string_append(out, ZERO_WIDTH_SPACE);
    }
    if (*text)
        g_string_append(out, "...");
}

static json_t *chat_text(const struct notice *notice)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *raw = heading_of(notice);
    g_autofree char *heading = text_printable(raw, -1);
    add_for_chat(text, heading, SIZE_MAX);
    g_string_append_c(text, '\n');
    for (size_t i = 0; i < MIN(notice->alerts->len, CHAT_LINES); i++) {
        g_autofree char *sentence = sentence_of(notice, alert_at(notice, i));
        add_for_chat(text, sentence, CHAT_LINE_CHARACTERS);
        g_string_append_c(text, '\n');
        if (excerpt_of(notice, i)) {
            add_for_chat(g_string_append(text, "```\n"), excerpt_of(notice, i), SIZE_MAX);
            g_string_append(text, "```\n");
        }
    }
    add_ending(text, notice, CHAT_LINES);
    return json_stringn(text->str, text->len - 1);
}

static json_t *valid_string(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

static json_t *with_subject(json_t *object, const struct alert_record *alert)
{
    json_object_set_new(object, "task", valid_string(alert->name));
    json_object_set_new(object, "reason", json_string(alert_reason_names[alert->reason]));
    json_object_set_new(object, "run",
                        alert->run ? json_integer((json_int_t)alert->run) : json_null());
    return object;
}

static json_t *entry_of(const struct notice *notice, size_t index)
{
    const struct alert_record *alert = alert_at(notice, index);
    json_t *entry = with_subject(json_object(), alert);
    json_object_set_new(entry, "since_usec", json_integer(alert->since));
    if (index < CHAT_LINES) {
        g_autofree char *sentence = sentence_of(notice, alert);
        json_object_set_new(entry, "text", json_string(sentence));
    }
    if (excerpt_of(notice, index))
        json_object_set_new(entry, "output", json_string(excerpt_of(notice, index)));
    return entry;
}

GBytes *notice_json(const struct notice *notice)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < MIN(notice->alerts->len, LISTED); i++)
        json_array_append_new(entries, entry_of(notice, i));

    json_auto_t *object =
        json_pack("{ss so}", "state", state_of(notice), "host", valid_string(g_get_host_name()));
    with_subject(object, alert_at(notice, 0));
    json_object_set_new(object, "text", chat_text(notice));
    json_object_set_new(object, "count", json_integer(notice->alerts->len));
    json_object_set_new(object, "alerts", entries);

    g_autofree char *json = json_dumps(object, JSON_COMPACT);
    return g_string_free_to_bytes(g_string_append_c(g_string_new(json), '\n'));
}
