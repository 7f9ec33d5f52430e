#include "model/alert.h"

#include <glib.h>

const char *const alert_reason_names[] = {
    "failed",    "timeout", "dropped", "missed", "overdue", "stuck",
    "submitted", "config",  "trouble", "test",   NULL,
};

struct alert_record alert_record_copy(const struct alert_record *record)
{
    struct alert_record copy = *record;
    copy.name = g_strdup(record->name);
    copy.text = g_strdup(record->text);
    copy.output = g_strdup(record->output);
    copy.recovery = g_strdup(record->recovery);
    return copy;
}

void alert_record_clear(void *record)
{
    struct alert_record *alert = record;
    g_free(alert->name);
    g_free(alert->text);
    g_free(alert->output);
    g_free(alert->recovery);
}

struct alert_record *alert_record_new(const struct alert_record *record)
{
    if (!record)
        return NULL;
    struct alert_record copy = alert_record_copy(record);
    return g_memdup2(&copy, sizeof copy);
}

void alert_record_free(void *record)
{
    if (record)
        alert_record_clear(record);
    g_free(record);
}
