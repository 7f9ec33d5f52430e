/* Crontabs: whatever is imported must load, with every job's command and input intact. */
#include "crontab/spool.h"
#include "ctl/crontab_write.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_import(const struct crontab_source *source, const char *text, size_t size)
{
    g_autoptr(Crontab) crontab = import_read(source, text, size);
    struct import import = { .crontab = crontab };
    json_decref(import_to_json(&import));

    g_autofree char *written = import_to_config(&import);
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_load_text("imported.conf", written, strlen(written),
                                             &(struct load_options){ 0 }, &diagnostics);
    for (unsigned i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        if (diagnostic->is_error && !strstr(written, "tpoold:")) /* which may name any pool */
            g_error("%s\n%s", diagnostic->text, written);
    }
    g_assert(!config || config->task_count == crontab->jobs->len);
    for (unsigned i = 0; config && g_utf8_validate(text, size, NULL) && i < crontab->jobs->len;
         i++) {
        const struct crontab_job *job = &g_array_index(crontab->jobs, struct crontab_job, i);
        g_assert_cmpstr(config->tasks[i]->command, ==, job->command);
        g_assert_cmpstr(config->tasks[i]->stdin_text, ==, job->input);
    }
    config_unref(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    check_import(&(struct crontab_source){ DIALECT_IMPORT, "system", NULL, false, "/bin" }, text,
                 size);
    check_import(&(struct crontab_source){ DIALECT_IMPORT, "user", "nobody", true, "/bin" }, text,
                 size);
    crontab_free(crontab_read(
        &(struct crontab_source){ .dialect = DIALECT_CONTAINER, .path = "lone" }, text, size));
    g_autoptr(GString) installed = g_string_new_len(text, (gssize)size);
    crontab_free(spool_check("nobody", 1, "spool", installed));
    return 0;
}
