/* The pool that most C programs write: a mutex, a condition variable and an array.
 * Usage: mutex WORKLOAD [spin], where spin has the caller spin for 20 us before it blocks. */
#include "../bench.h"

#include <pthread.h>

enum { WORKERS = 2, PLACES = 1 << 21 };
_Static_assert((int)PLACES >= (int)MAX_TASKS, "the queue is never full");

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER, is_idle = PTHREAD_COND_INITIALIZER;
static struct task {
    void (*run)(void *arg);
    void *arg;
} * queue;
static size_t submitted, started, finished;
static int64_t spin_ns;

static void *work(void *unused)
{
    pthread_mutex_lock(&mutex);
    for (;;) {
        while (started == submitted)
            pthread_cond_wait(&has_work, &mutex);
        struct task task = queue[started++ % PLACES];
        pthread_mutex_unlock(&mutex);
        task.run(task.arg);
        pthread_mutex_lock(&mutex);
        if (++finished == submitted) {
            started = submitted = finished = 0; /* stays in the cache */
            pthread_cond_broadcast(&is_idle);
        }
    }
    return unused;
}

static void submit(void (*run)(void *arg), void *arg)
{
    pthread_mutex_lock(&mutex);
    queue[submitted++ % PLACES] = (struct task){ run, arg };
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&has_work);
}

static void *produce(void *arg)
{
    struct batch batch = *(struct batch *)arg;
    for (size_t i = 0; i < batch.count; i++)
        submit(batch.task, &batch.slots[i]);
    return NULL;
}

static int64_t trip(void)
{
    struct future future = { 0 };
    submit(future_run, &future);
    return future_get(&future, spin_ns);
}

static void grow(void *arg)
{
    struct node *node = arg;
    visit_node(node);
    for (uint32_t i = 0; i < node->child_count; i++)
        submit(grow, &node->children[i]);
}

static void tree(struct node *root)
{
    submit(grow, root);
    pthread_mutex_lock(&mutex);
    while (finished < submitted)
        pthread_cond_wait(&is_idle, &mutex);
    pthread_mutex_unlock(&mutex);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 || (argc == 3 && is(argv[2], "spin")));
    const struct shape *shape = find_shape(argv[1]);
    spin_ns = argc == 3 ? 20 * US : 0;
    queue = allocate(PLACES, sizeof *queue);
    for (int i = 0; i < (shape ? shape->workers : WORKERS); i++)
        CHECK(pthread_create(&(pthread_t){ 0 }, NULL, work, NULL) == 0);
    bench_begin(argv[1], "mutex", spin_ns ? "spin" : "");
    if (!bench_program(argv[1],
                       &(struct contestant){ .tree = tree, .submit = submit, .trip = trip }))
        bench_pool(argv[1], produce, trip);
}
