/* The course of one alert: what is to be told, and when. Nothing here reads a clock.
 *
 *   wrong --> told, and again each `remind` --> well --> told as recovered --> forgotten
 *     ^                                          |              |
 *     '------------------------------------------'--------------'
 *
 * One that goes wrong again before it is forgotten flaps: its next recovery must last. */
#pragma once

#include "model/alert.h"
#include "schedule/usec.h"

#include <stdbool.h>

enum alert_step { STEP_TELL_FAILING, STEP_TELL_RECOVERED, STEP_FORGET };

/* Both take the string. */
void alert_goes_wrong(struct alert_record *alert, usec_t now, enum alert_reason reason, char *text);
void alert_recovers(struct alert_record *alert, usec_t now, char *how);

/* For a clock that has been set back: nothing has happened later than now. */
void alert_follow_clock(struct alert_record *alert, usec_t now);

/* What comes next if nothing changes. Sets *when, perhaps to USEC_NEVER. remind may be 0, for
 * never. An alert that nobody would hear keeps its news for as long as it is wrong. */
enum alert_step alert_next_step(const struct alert_record *alert, usec_t remind, bool is_heard,
                                usec_t *when);

void alert_was_told(struct alert_record *alert, enum alert_step step, usec_t now);

static inline bool alert_is_wrong(const struct alert_record *alert)
{
    return !alert->recovered_at;
}

static inline bool alert_is_of_task(const struct alert_record *alert)
{
    return alert->reason < ALERT_SUBMITTED;
}

/* It tells of something that happened, and may never see a recovery. So it lapses. */
bool alert_is_one_off(const struct alert_record *alert);

/* When the news that has gathered may go out, so that a burst is one message and a storm is few.
 * Times are on one clock that never steps. */

struct alert_pace {
    bool is_gathering;
    usec_t first_news;
    usec_t paid_until; /* each sending pushes it on, and time catches up with it */
};

/* Notes news, and returns when to send if no more comes. */
usec_t pace_gather(struct alert_pace *pace, usec_t now);
void pace_sent(struct alert_pace *pace, usec_t now);
