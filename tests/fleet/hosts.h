/* Three real daemons, and a PostgreSQL that each test starts for itself. Runs find the folder of
 * `shared` in $SHARED, and its gate "gate" is closed to begin with. */
#pragma once

#include "support/rig.h"
#include "support/suite.h"

enum { HOSTS = 3 };

#define PASSWORD "hunter2-of-the-fleet"

extern struct rig *shared, *hosts[HOSTS];
extern struct program *server;
extern char *server_dir;

/* Long, so that no pause of a busy machine lets one lapse. A test that waits for a lease to run
 * out, or for a beat, shortens it before it starts anything. */
extern const char *lease;

TCase *fleet_case(Suite *suite);

/* What it printed, or "" if it failed. */
const char *sql(const char *statement);
void wait_for_sql(const char *statement, const char *answer);

void start_database(void);
void stop_database(int signal);   /* SIGQUIT is PostgreSQL's crash */
void signal_database(int signal); /* all its processes */

/* Configs are written with ' for ", and @USER@ for the test's own. Their tasks are the fleet's
 * unless they say otherwise. */
void configure(struct rig *host, const char *settings, const char *more);
void configure_all(const char *more);
void start_all(const char *config);

/* Events, on any host. */
size_t count_all(const char *match);
void wait_for_more(size_t more, const char *match);
struct rig *host_with(const char *match);

/* Once all are on duty for the task. */
struct rig *host_of_rank(const char *task, int rank);
