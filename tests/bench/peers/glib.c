/* GLib's GThreadPool, with exclusive threads.  Usage: glib execute_1p2w|execute_4p4w|roundtrip|wake
 */
#include "../bench.h"

#include <glib.h>

static GThreadPool *pool;

static void run_mark(gpointer arg, G_GNUC_UNUSED gpointer context)
{
    mark(arg);
}

static void run_future(gpointer arg, G_GNUC_UNUSED gpointer context)
{
    future_run(arg);
}

static void *produce(void *arg)
{
    struct batch batch = *(struct batch *)arg;
    for (size_t i = 0; i < batch.count; i++)
        g_thread_pool_push(pool, &batch.slots[i], NULL);
    return NULL;
}

static int64_t trip(void)
{
    struct future future = { 0 };
    g_thread_pool_push(pool, &future, NULL);
    return future_get(&future, 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *workload = argv[1];
    const struct shape *shape = find_shape(workload);
    bench_begin(workload, "glib", "");
    pool = g_thread_pool_new(shape ? run_mark : run_future, NULL, shape ? shape->workers : 2, TRUE,
                             NULL);
    CHECK(pool);
    bench_pool(workload, produce, trip);
    g_thread_pool_free(pool, FALSE, TRUE);
}
