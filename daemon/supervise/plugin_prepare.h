/* Loads and checks a config's plugins. No plugin code runs in the daemon here, and none runs with
 * more rights than its task would have. */
#pragma once

#include "supervise/inbox.h"

typedef void task_complaint(void *loader, const struct task_conf *task, const char *key,
                            const char *message);

/* Attaches its plugin to each task that has one, or complains. One that is dropped goes to inbox.
 */
void plugins_prepare(const struct daemon_setting *daemon, struct inbox *inbox,
                     struct config *config, task_complaint *complain, void *loader);
