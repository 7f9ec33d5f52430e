#include "fleet/schema.h"

#include <glib.h>

__asm__(".pushsection .rodata\n"
        "schema_text:\n"
        ".irp part, tables, queue, flows, claims, hosts, requests\n"
        ".incbin \"daemon/fleet/schema/\\part\\().sql\"\n"
        ".endr\n"
        ".byte 0\n"
        ".popsection");
extern const char schema_text[] __attribute__((visibility("hidden")));

char *schema_inspection(void)
{
    GString *sql = g_string_new("select num_nulls(to_regclass('tpoold_schema')");
    g_autoptr(GRegex) definition =
        g_regex_new("^create (?:(?:table|sequence) if not exists|or replace (function)) (\\w+)",
                    G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(definition, schema_text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *function = g_match_info_fetch(match, 1);
        g_autofree char *name = g_match_info_fetch(match, 2);
        g_string_append_printf(sql, ", to_reg%s('%s')", *function ? "proc" : "class", name);
    }
    return g_string_free(g_string_append_c(sql, ')'), FALSE);
}

char *schema_script(void)
{
    g_autofree char *inspection = schema_inspection();
    return g_strdup_printf(
        "select pg_advisory_xact_lock(hashtext('tpoold_schema'));"
        "create table if not exists tpoold_schema (version integer not null);"
        "insert into tpoold_schema select 0 where not exists (select from tpoold_schema);"
        "do $schema$ begin"
        " if (select (version, -(%s)) < (%d, 0) from tpoold_schema) then"
        "  execute $text$%s$text$;"
        "  update tpoold_schema set version = %d;"
        " end if;"
        "end $schema$",
        inspection, SCHEMA_VERSION, schema_text, SCHEMA_VERSION);
}
