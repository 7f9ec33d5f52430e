/* What is wrong now. This only keeps the alerts, and puts those with something to tell in
 * engine.alerts.news; telling.c sends them. */
#pragma once

#include "alert/course.h"
#include "engine/state.h"

struct alert {
    struct alert_record record;
    struct engine *engine;
    struct task_conf *conf; /* of its task, as last seen; may be NULL */
    tpool_timer timer;      /* for its next step */
    bool is_unconfirmed;    /* an earlier daemon raised it, and only its source knows if it holds */
    struct alert_claim claim;
    GList news_link;   /* in engine.alerts.news while its data is set */
    GList wrong_link;  /* likewise, in engine.alerts.wrong */
    GList latest_link; /* likewise, in engine.alerts.latest_submissions */
};

/* One way for a message to go. */
struct route {
    const char *task; /* which gets it on standard input */
    const char *const *mail_to;
    bool with_output;
};
enum { ROUTES_MOST = 4 };

/* Both return how many they have filled in. */
size_t routes_in(const struct engine *engine, const struct alerts_conf *conf, struct route *routes);
size_t routes_of(const struct alert *alert, struct route *routes);

void alerts_init(struct engine *engine);
void alerts_free(struct engine *engine);
void alerts_restore(struct engine *engine, const GArray *saved);

/* After a start or a reload. */
void alerts_follow_config(struct engine *engine);

/* For each event of a task. */
void alerts_note_event(struct task *task, const struct event *event);

/* Each submission has an alert of its own. With no failure, a retry has wholly succeeded. */
void alerts_note_submission(struct engine *engine, uint64_t id, const struct event *failure);

/* conf may be NULL. Of the event only run and last_output are used. It takes text. */
void alert_raise(struct engine *engine, const char *name, struct task_conf *conf,
                 enum alert_reason reason, char *text, const struct event *event);

/* Returns whether there was such an alert, last wrong no later than the wall time `at`. */
bool alert_end(struct engine *engine, const char *name, usec_t at, const char *how);

bool alert_is_raised(const struct engine *engine, const char *name);

/* The alert's next step, if that is due. */
bool alert_step_is_due(const struct alert *alert, enum alert_step *step);

/* After any change to its record: stores it, and plans its next step. It may free the alert. */
void alert_changed(struct alert *alert);
