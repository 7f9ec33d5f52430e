#include "alert/course.h"

#include <glib.h>

#define FLAP_MEMORY (6 * USEC_HOUR)
#define SHORTEST_SETTLE (15 * USEC_MIN)
#define LONGEST_SETTLE USEC_DAY
#define ONE_OFF_LIFE USEC_DAY
#define ONE_OFF_QUIET USEC_HOUR

bool alert_is_one_off(const struct alert_record *alert)
{
    return alert->reason == ALERT_SUBMITTED || g_str_equal(alert->name, ALERT_OF_DAEMON);
}

static void reopen(struct alert_record *alert, usec_t now)
{
    alert->settle = CLAMP(2 * (now - alert->recovered_at), SHORTEST_SETTLE, LONGEST_SETTLE);
    alert->closed_at = alert->told_at = 0;
    alert->count = alert->reasons = 0;
}

void alert_goes_wrong(struct alert_record *alert, usec_t now, enum alert_reason reason, char *text)
{
    if (alert->closed_at)
        reopen(alert, now);
    if (!alert->count++)
        alert->since = now;
    alert->reason = reason;
    alert->last_wrong = now;
    alert->recovered_at = 0;
    g_free(alert->text);
    alert->text = text;

    alert->has_news |= !(alert->reasons & 1U << reason) ||
                       (alert_is_one_off(alert) && now - alert->told_at >= ONE_OFF_QUIET);
    alert->reasons |= 1U << reason;
}

void alert_recovers(struct alert_record *alert, usec_t now, char *how)
{
    alert->recovered_at = now;
    g_free(alert->recovery);
    alert->recovery = how;
}

void alert_follow_clock(struct alert_record *alert, usec_t now)
{
    usec_t *const times[] = { &alert->since, &alert->last_wrong, &alert->told_at,
                              &alert->recovered_at, &alert->closed_at };
    for (size_t i = 0; i < sizeof times / sizeof *times; i++)
        if (*times[i] > now)
            *times[i] = now;
}

enum alert_step alert_next_step(const struct alert_record *alert, usec_t remind, bool is_heard,
                                usec_t *when)
{
    *when = 0;
    if (alert->has_news && is_heard)
        return STEP_TELL_FAILING;
    if (alert_is_wrong(alert) && alert_is_one_off(alert)) {
        *when = alert->last_wrong + ONE_OFF_LIFE;
        return STEP_FORGET;
    }
    if (alert_is_wrong(alert)) {
        *when = is_heard && remind ? usec_add(alert->told_at, remind) : USEC_NEVER;
        return STEP_TELL_FAILING;
    }
    if (is_heard && !alert->closed_at) {
        *when = alert->settle ? alert->recovered_at + alert->settle : 0;
        return STEP_TELL_RECOVERED;
    }
    if (is_heard)
        *when = alert->closed_at + FLAP_MEMORY;
    return STEP_FORGET;
}

void alert_was_told(struct alert_record *alert, enum alert_step step, usec_t now)
{
    *(step == STEP_TELL_FAILING ? &alert->told_at : &alert->closed_at) = now;
    alert->has_news = false;
    g_clear_pointer(&alert->output, g_free);
}

/* Pace */

#define SILENCE_AWAITED USEC_SEC
#define LONGEST_GATHERING (10 * USEC_SEC)
#define STEADY_INTERVAL USEC_MIN
enum { SENDINGS_IN_A_ROW = 10 };

usec_t pace_gather(struct alert_pace *pace, usec_t now)
{
    if (!pace->is_gathering)
        pace->first_news = now;
    pace->is_gathering = true;
    usec_t gathered = MIN(now + SILENCE_AWAITED, pace->first_news + LONGEST_GATHERING);
    return MAX(gathered, pace->paid_until - (SENDINGS_IN_A_ROW - 1) * STEADY_INTERVAL);
}

void pace_sent(struct alert_pace *pace, usec_t now)
{
    pace->is_gathering = false;
    pace->paid_until = MAX(pace->paid_until, now) + STEADY_INTERVAL;
}
