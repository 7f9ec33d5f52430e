#include "ctl/top/round_trip.h"

#include "base/fd.h"
#include "base/thread.h"
#include "ctl/client.h"

#include <fcntl.h>
#include <unistd.h>

/* Carries pointers to trips, which pass with them from one thread to the other. */
static int way_back[2];

/* Those that are not collected yet, which LeakSanitizer could not see in the pipe at the exit. */
static GSList *trips_out;

int round_trips_open(void)
{
    return pipe2(way_back, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : way_back[0];
}

json_t *ask_daemon(json_t *requests)
{
    json_t *answers = json_object(), *request;
    const char *name;
    json_object_foreach(requests, name, request)
    {
        json_t *rows = json_array(), *answer;
        client_try(json_incref(request), client_collect_row, rows, &answer);
        json_object_set_new(answer, "rows", rows);
        json_object_set_new(answers, name, answer);
    }
    return answers;
}

static void *go(void *arg)
{
    struct round_trip *trip = arg;
    trip->answers = ask_daemon(trip->requests);
    fd_write_all(way_back[1], (const char *)&trip, sizeof trip);
    return NULL;
}

bool round_trip_send(enum round_trip_kind kind, json_t *requests, char *label)
{
    struct round_trip *trip = g_new(struct round_trip, 1);
    *trip = (struct round_trip){ kind, requests, .label = label };

    /* A signal must wake the screen's thread, and must not cut a request short. */
    pthread_t thread;
    if (!thread_start(&thread, "request", SIGNALS_BLOCKED, go, trip, NULL)) {
        round_trip_free(trip);
        return false;
    }
    pthread_detach(thread);
    trips_out = g_slist_prepend(trips_out, trip);
    return true;
}

struct round_trip *round_trip_collect(void)
{
    struct round_trip *trip;
    if (read(way_back[0], &trip, sizeof trip) != sizeof trip)
        return NULL;
    trips_out = g_slist_remove(trips_out, trip);
    return trip;
}

void round_trip_free(struct round_trip *trip)
{
    json_decref(trip->requests);
    json_decref(trip->answers);
    g_free(trip->label);
    g_free(trip);
}
