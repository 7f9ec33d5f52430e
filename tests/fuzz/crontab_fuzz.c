/* Crontabs: whatever is imported must load, with every job's command and input intact. */
#include "ctl/crontab.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_import(const struct crontab_source *source, const char *text, size_t size)
{
    g_autoptr(Crontab) crontab = crontab_read(source, text, size);
    if (crontab->has_errors)
        return;
    json_decref(crontab_to_json(crontab));

    g_autofree char *written = crontab_to_config(crontab);
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct config *config = config_load_text("imported.conf", written, strlen(written),
                                             &(struct load_options){ 0 }, &diagnostics);
    for (unsigned i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        if (diagnostic->is_error)
            g_error("%s\n%s", diagnostic->text, written);
    }
    g_assert(config->task_count == crontab->jobs->len);
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        const struct crontab_job *job = &g_array_index(crontab->jobs, struct crontab_job, i);
        g_assert_cmpstr(config->tasks[i]->command, ==, job->command);
        g_assert_cmpstr(config->tasks[i]->stdin_text, ==, job->input);
    }
    config_unref(config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_import(&(struct crontab_source){ .path = "system" }, (const char *)data, size);
    check_import(&(struct crontab_source){ .path = "user", .user = "nobody" }, (const char *)data,
                 size);
    return 0;
}
