#include "config/submission.h"

#include <glib.h>

struct submission *submission_new(void)
{
    return g_atomic_rc_box_new0(struct submission);
}

struct submission *submission_ref(struct submission *submission)
{
    return g_atomic_rc_box_acquire(submission);
}

static void submission_clear(void *box)
{
    struct submission *submission = box;
    g_free(submission->origin);
    g_free(submission->pool);
    g_free(submission->directory);
    g_strfreev(submission->env);
}

void submission_unref(struct submission *submission)
{
    if (submission)
        g_atomic_rc_box_release_full(submission, submission_clear);
}
