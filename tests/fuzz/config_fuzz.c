/* Any text either loads or is refused with an error, in lines that are safe to print. */
#include "config/keys.h"
#include "config/load.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_diagnostics(const GPtrArray *diagnostics, bool is_valid,
                              bool may_quote_those_words)
{
    bool has_error = false;
    for (unsigned i = 0; i < diagnostics->len; i++) {
        const struct diagnostic *diagnostic = diagnostics->pdata[i];
        has_error |= diagnostic->is_error;
        g_assert(g_str_has_prefix(diagnostic->text, "fuzz.conf:"));
        g_assert(g_utf8_validate(diagnostic->text, -1, NULL) &&
                 !strpbrk(diagnostic->text, "\n\033"));
        /* The guard should have named every fault at which libconfig stops. */
        g_assert(may_quote_those_words || !strstr(diagnostic->text, ": this line cannot be read"));
    }
    g_assert(has_error != is_valid);
}

static void check_config(const struct config *config)
{
    for (size_t i = 0; i < config->pool_count; i++) {
        const struct pool_conf *pool = &config->pools[i];
        g_assert(pool->max >= 1 && pool->max >= pool->core && pool->thread_name);
        g_assert(!pool_conf_diff(pool, pool));
        json_decref(section_describe(SECTION_POOL, pool));
    }
    for (size_t i = 0; i < config->task_count; i++) {
        const struct task_conf *task = config->tasks[i];
        g_assert(task->name && task->pool && task->schedule.zone);
        g_assert(task->action == ACTION_PLUGIN ? task->plugin : task->argv[0]);
        g_assert(!task_conf_diff(task, task));
        g_free(task_conf_diff(task, config->tasks[0]));
        g_free(schedule_describe(&task->schedule));
        json_decref(task_conf_describe(task));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) diagnostics = NULL;
    struct load_options options = { .now = 20000 * USEC_DAY };
    struct config *config =
        config_load_text("fuzz.conf", (const char *)data, size, &options, &diagnostics);
    check_diagnostics(diagnostics, config, memmem(data, size, "cannot", strlen("cannot")));
    if (config)
        check_config(config);
    config_unref(config);
    return 0;
}
