#include "config/checks.h"

#include "config/bounds.h"

#include <glib.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

static bool has_control(const char *text, size_t length)
{
    for (const char *next = text; next < text + length; next = g_utf8_next_char(next))
        if (!g_ascii_isprint(*next) && g_unichar_iscntrl(g_utf8_get_char(next)))
            return true;
    return false;
}

char *check_not_blank(const char *text)
{
    return text[strspn(text, " \t\n")] ? NULL : g_strdup("is empty");
}

char *check_name(const char *text)
{
    size_t length = strlen(text);
    if (length == 0)
        return g_strdup("is empty");
    if (length > NAME_BYTES_MAX)
        return g_strdup("is longer than " G_STRINGIFY(NAME_BYTES_MAX) " bytes");
    if (has_control(text, length))
        return g_strdup("may not hold a line break, a tab or another control character");
    if (*text == '@' || *text == '-')
        return g_strdup_printf("\"%s\" may not start with %c", text, *text);
    if (*text == ' ' || text[length - 1] == ' ')
        return g_strdup_printf("\"%s\" starts or ends with a space; remove it", text);
    return NULL;
}

char *check_account(const char *text)
{
    if (strchr(text, ':'))
        return g_strdup("may not hold a colon; `user` and `group` are separate keys");
    return check_name(text);
}

char *check_operator(const char *text)
{
    return check_account(text + (*text == '@'));
}

char *check_path(const char *text)
{
    if (*text != '/')
        return g_strdup("must be a whole path that starts with /; ~ and $NAME are not expanded");
    return strlen(text) < PATH_MAX ? NULL : g_strdup("is too long for a path");
}

char *check_watch(const char *text)
{
    char *fault = check_path(text);
    if (fault)
        return fault;
    const char *name = strrchr(text, '/') + 1;
    if (!*name)
        return g_strdup("names a folder; add a pattern for its files, such as * or *.csv");
    if (text + strcspn(text, "*?[") < name || strstr(name, "**"))
        return g_strdup("takes a pattern in its last part only, as folders below are not watched");
    if (strchr(name, '{') && strchr(name, ','))
        return g_strdup("has no {a,b}; use *, ? and [ab], or a task for each pattern");
    return NULL;
}

/* Nothing that a mail header or sendmail could take for more than one plain address. */
char *check_mail_address(const char *text)
{
    size_t length = strlen(text);
    const char *at = strchr(text, '@');
    if (length == 0)
        return g_strdup("is empty; write [] for no mail");
    if (length > 254 || has_control(text, length) || strpbrk(text, " ,;:<>()[]\"\\|") ||
        strchr("-/@", *text) || (at && (!at[1] || strchr(at + 1, '@'))))
        return g_strdup_printf("\"%s\" is not one plain address; "
                               "write them as [\"root\", \"ops@example.org\"]",
                               text);
    return NULL;
}

/* The message does not quote it: it is a secret. */
char *check_url(const char *text)
{
    const char *rest = g_str_has_prefix(text, "https://")  ? text + strlen("https://")
                       : g_str_has_prefix(text, "http://") ? text + strlen("http://")
                                                           : "";
    if (!*rest || *rest == '/' || strchr(rest, ' ') || has_control(rest, strlen(rest)))
        return g_strdup("must be a whole URL that starts with https:// or http://, with no space");
    return NULL;
}

static bool is_variable(const char *text, size_t length)
{
    return length > 0 && strcspn(text, " =") >= length && !has_control(text, length);
}

char *check_variable(const char *text)
{
    if (is_variable(text, strlen(text)))
        return NULL;
    return g_strdup("takes names of variables only; values go in `env`");
}

char *check_assignment(const char *text)
{
    const char *equals = strchr(text, '=');
    if (equals && is_variable(text, equals - text))
        return NULL;
    return g_strdup(
        "each item must read \"NAME=value\", with no space in the name or before the =");
}

char *check_service(const char *text)
{
    size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ":-_.@\\");
    if (text[length] || !g_str_has_suffix(text, ".service") || *text == '.' ||
        g_str_has_suffix(text, "@.service"))
        return g_strdup("must be the whole name of a service, such as \"fstrim.service\"");
    return NULL;
}
