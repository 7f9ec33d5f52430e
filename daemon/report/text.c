#include "report/format.h"

#include <string.h>

static bool is_printable(gunichar c)
{
    bool is_control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool breaks_or_reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    /* The journal takes a field that holds one of these for binary data. */
    bool is_noncharacter = (c >= 0xfdd0 && c <= 0xfdef) || (c & 0xfffe) == 0xfffe;
    return c == '\t' || (c <= 0x10ffff && !is_control && !breaks_or_reorders && !is_noncharacter);
}

void text_append_printable(GString *out, const char *bytes, gssize length)
{
    const char *end = bytes + (length < 0 ? strlen(bytes) : (size_t)length);
    const char *pending = bytes;
    for (const char *at = bytes; at < end;) {
        if (g_ascii_isprint(*at)) {
            at++;
        } else if (is_printable(g_utf8_get_char_validated(at, end - at))) {
            at = g_utf8_next_char(at);
        } else {
            g_string_append_len(out, pending, at - pending);
            g_string_append_printf(out, "\\x%02x", (unsigned char)*at);
            pending = ++at;
        }
    }
    g_string_append_len(out, pending, end - pending);
}

char *text_printable(const char *bytes, gssize length)
{
    GString *out = g_string_new(NULL);
    text_append_printable(out, bytes, length);
    return g_string_free(out, FALSE);
}

char *text_from_argv(const char *const *argv)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:=@_";
    GString *out = g_string_new(NULL);
    for (const char *const *word = argv; *word; word++) {
        bool is_plain = **word && (*word)[strspn(*word, plain)] == '\0';
        g_autofree char *quoted = is_plain ? NULL : g_shell_quote(*word);
        if (word != argv)
            g_string_append_c(out, ' ');
        g_string_append(out, is_plain ? *word : quoted);
    }
    return g_string_free(out, FALSE);
}
