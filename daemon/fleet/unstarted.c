#include "fleet/unstarted.h"

#include "base/fd.h"

#include <fcntl.h>
#include <glib.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum { PLACES = 4096 };

/* The file. Atomic stores keep their order, and a kill may come between any two. */
struct unstarted {
    _Atomic uint64_t boot;
    int64_t key; /* the outbox's */
    _Atomic int64_t request;
    uint64_t added;
    struct {
        _Atomic uint64_t run; /* 0: none */
        _Atomic int64_t request;
    } places[PLACES];
};

static void give_back_all(struct unstarted *unstarted, struct outbox *outbox)
{
    outbox->key = unstarted->key;
    if (unstarted->request)
        json_array_append_new(outbox->ends, give_back_json(0, unstarted->request));
    for (size_t i = 0; i < PLACES; i++)
        if (unstarted->places[i].run)
            json_array_append_new(outbox->ends, give_back_json(unstarted->places[i].run,
                                                               unstarted->places[i].request));
}

struct unstarted *unstarted_open(const char *path, uint64_t boot, struct outbox *outbox)
{
    struct unstarted *unstarted = MAP_FAILED;
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && posix_fallocate(fd, 0, sizeof *unstarted) == 0)
        unstarted = mmap(NULL, sizeof *unstarted, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    fd_close(&fd);
    if (unstarted == MAP_FAILED)
        return NULL;

    if (unstarted->boot == boot) {
        give_back_all(unstarted, outbox);
    } else {
        memset(unstarted, 0, sizeof *unstarted);
        unstarted->key = outbox->key;
        unstarted->boot = boot;
    }
    return unstarted;
}

void unstarted_close(struct unstarted *unstarted)
{
    if (unstarted)
        munmap(unstarted, sizeof *unstarted);
}

void unstarted_set_request(struct unstarted *unstarted, int64_t request)
{
    if (unstarted)
        unstarted->request = request;
}

unsigned unstarted_add(struct unstarted *unstarted, uint64_t run, int64_t request)
{
    if (!unstarted)
        return 0;
    unsigned place = unstarted->added++ % PLACES;
    unstarted->places[place].run = 0;
    unstarted->places[place].request = request;
    unstarted->places[place].run = run;
    return place;
}

void unstarted_strike(struct unstarted *unstarted, unsigned place, uint64_t run)
{
    if (unstarted && unstarted->places[place].run == run)
        unstarted->places[place].run = 0;
}
