#include "ctl/top/errand.h"

#include "ctl/client.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* Carries pointers to errands, which pass with them from one thread to the other. */
static int way_back[2];

int errands_open(void)
{
    return pipe2(way_back, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : way_back[0];
}

json_t *errand_ask(json_t *requests)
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
    struct errand *errand = arg;
    errand->answers = errand_ask(errand->requests);
    if (write(way_back[1], &errand, sizeof errand) < 0)
        errand_free(errand);
    return NULL;
}

bool errand_send(enum errand_kind kind, json_t *requests, char *label)
{
    struct errand *errand = g_new(struct errand, 1);
    *errand = (struct errand){ kind, requests, .label = label };

    /* A signal must wake the screen's thread, and must not cut a request short. */
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &all);

    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, go, errand) == 0;
    pthread_attr_destroy(&attributes);
    if (!started)
        errand_free(errand);
    return started;
}

struct errand *errand_collect(void)
{
    struct errand *errand;
    return read(way_back[0], &errand, sizeof errand) == sizeof errand ? errand : NULL;
}

void errand_free(struct errand *errand)
{
    json_decref(errand->requests);
    json_decref(errand->answers);
    g_free(errand->label);
    g_free(errand);
}
