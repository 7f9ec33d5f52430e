#pragma once

#include "plugin/plugin_task.h"
#include "supervise/parent.h"
#include "supervise/setting.h"

struct plugin_preparation {
    const struct helpers *helpers;
    const struct daemon_setting *daemon;
    plugin_defer *defer;
    void *defer_context;
    void (*complain)(void *loader, const struct task_conf *task, const char *key,
                     const char *message);
    void *loader;
};

/* Attaches its plugin to each task that has one, or complains. */
void plugins_prepare(const struct plugin_preparation *how, struct config *config);
