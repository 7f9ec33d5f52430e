#include "model/submission.h"

#include "schedule/shared.h"

struct submission *submission_new(void)
{
    return shared_new(sizeof(struct submission));
}

struct submission *submission_ref(struct submission *submission)
{
    return shared_ref(submission);
}

static void submission_clear(void *box)
{
    struct submission *submission = box;
    g_free(submission->origin);
    g_free(submission->name);
    g_strfreev(submission->after);
    g_free(submission->pool);
    g_free(submission->directory);
    g_strfreev(submission->env);
}

void submission_unref(struct submission *submission)
{
    shared_unref(submission, submission_clear);
}

uint64_t submission_parent(const char *item)
{
    return g_ascii_strtoull(item, NULL, 10);
}
