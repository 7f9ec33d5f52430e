#include "fleet/schema.h"

#include <glib.h>

#define EMBED_STEP(version)                                                           \
    __asm__(".pushsection .rodata\n"                                                  \
            "schema_" #version ": .incbin \"daemon/fleet/schema/" #version ".sql\"\n" \
            ".byte 0\n"                                                               \
            ".popsection");                                                           \
    extern const char schema_##version[] __attribute__((visibility("hidden")))

EMBED_STEP(1);

const char *const schema_steps[] = { schema_1, NULL };

char *schema_script(const char *const *steps)
{
    GString *script = g_string_new(
        "select pg_advisory_xact_lock(hashtext('tpoold_schema'));"
        "create table if not exists tpoold_schema (version integer not null);"
        "insert into tpoold_schema select 0 where not exists (select from tpoold_schema);");
    for (unsigned version = 0; steps[version]; version++)
        g_string_append_printf(script,
                               "do $step$ begin\n"
                               "if (select version from tpoold_schema) <> %u then return; end if;\n"
                               "%s\n"
                               "update tpoold_schema set version = %u;\n"
                               "end $step$;\n",
                               version, steps[version], version + 1);
    g_string_append(script, "select version from tpoold_schema");
    return g_string_free(script, FALSE);
}
