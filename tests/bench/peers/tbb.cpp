// oneTBB.  Usage: tbb execute_1p2w|execute_4p4w|roundtrip|wake|forkjoin VARIANT
//   enqueue  task_arena::enqueue, with a blocking future where one is needed
//   spin     the same, but the caller spins 20 us on the future before it blocks
//   group    task_group::run; producers sit in the arena and help once they have submitted
#include "../bench.h"

#include <tbb/global_control.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

static tbb::task_arena *arena;
static int64_t spin_ns;

static void *produce_enqueue(void *arg)
{
    batch own = *static_cast<batch *>(arg);
    for (size_t i = 0; i < own.count; i++)
        arena->enqueue([slot = &own.slots[i]] { mark(slot); });
    return nullptr;
}

static void *produce_group(void *arg)
{
    batch own = *static_cast<batch *>(arg);
    arena->execute([&] {
        tbb::task_group group;
        for (size_t i = 0; i < own.count; i++)
            group.run([slot = &own.slots[i]] { mark(slot); });
        group.wait();
    });
    return nullptr;
}

static int64_t trip()
{
    future done = {};
    arena->enqueue([&done] { future_run(&done); });
    return future_get(&done, spin_ns);
}

static int fib(int n)
{
    if (n < 2)
        return n;
    int left = 0;
    tbb::task_group group;
    group.run([&] { left = fib(n - 1); });
    int right = fib(n - 2);
    group.wait();
    return left + right;
}

static double fork_and_join()
{
    static tbb::task_arena pair(2); // the caller and one worker
    int64_t start = now_ns();
    CHECK(pair.execute([] { return fib(FIB_N); }) == FIB_VALUE);
    return per_second(FIB_FORKS, start);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    const char *workload = argv[1], *variant = argv[2];
    const shape *load = find_shape(workload);
    bool group = is(variant, "group");
    CHECK(group || is(variant, "enqueue") || is(variant, "spin"));
    bench_begin(workload, "tbb", variant);
    int workers = load ? load->workers : 2, reserved = load && group ? load->producers : 0;
    spin_ns = is(variant, "spin") ? 20 * US : 0;

    // Left alone, TBB starts only cores - 1 workers.
    tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers + 1);
    tbb::task_arena pool(workers + reserved, reserved);
    arena = &pool;
    if (is(workload, "forkjoin"))
        measure("tasks/s", fork_and_join);
    else
        bench_pool(workload, group ? produce_group : produce_enqueue, trip);
}
