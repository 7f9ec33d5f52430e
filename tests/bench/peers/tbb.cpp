// oneTBB.  Usage: tbb WORKLOAD VARIANT
//   enqueue  task_arena::enqueue, with a blocking future where one is needed
//   spin     the same, but the caller spins 20 us on the future before it blocks
//   group    task_group::run; producers sit in the arena and help once they have submitted.
//            Loops and trees have the caller and one worker, and loops the default partitioner.
//   static   the same, but loops have the static partitioner
#include "../bench.h"

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

static tbb::task_arena *arena;
static int64_t spin_ns;

static void submit(void (*task)(void *), void *arg)
{
    arena->enqueue([=] { task(arg); });
}

template <typename Partitioner> static void loop(size_t count, range_fn *body, void *arg)
{
    using range = tbb::blocked_range<size_t>;
    tbb::parallel_for(
        range(0, count), [=](const range &piece) { body(piece.begin(), piece.end(), arg); },
        Partitioner());
}

static void grow(tbb::task_group &group, node *parent)
{
    visit_node(parent);
    for (uint32_t i = 0; i < parent->child_count; i++)
        group.run([&group, child = &parent->children[i]] { grow(group, child); });
}

static void tree(node *root)
{
    tbb::task_group group;
    group.run_and_wait([&] { grow(group, root); });
}

static void *produce_enqueue(void *arg)
{
    batch own = *static_cast<batch *>(arg);
    for (size_t i = 0; i < own.count; i++)
        submit(own.task, &own.slots[i]);
    return nullptr;
}

static void *produce_group(void *arg)
{
    batch own = *static_cast<batch *>(arg);
    arena->execute([&] {
        tbb::task_group group;
        for (size_t i = 0; i < own.count; i++)
            group.run([slot = &own.slots[i], task = own.task] { task(slot); });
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
    bool fixed = is(variant, "static"), group = fixed || is(variant, "group");
    CHECK(group || is(variant, "enqueue") || is(variant, "spin"));
    bench_begin(workload, "tbb", variant);
    int workers = load ? load->workers : 2, reserved = load && group ? load->producers : 0;
    spin_ns = is(variant, "spin") ? 20 * US : 0;

    // Left alone, TBB starts only cores - 1 workers.
    tbb::global_control limit(tbb::global_control::max_allowed_parallelism, workers + 1);
    tbb::task_arena pool(workers + reserved, reserved);
    arena = &pool;
    contestant own = { fixed ? loop<tbb::static_partitioner> : loop<tbb::auto_partitioner>, tree,
                       submit, trip };
    if (is(workload, "forkjoin"))
        measure("tasks/s", fork_and_join);
    else if (group && !load)
        CHECK(tbb::task_arena(2).execute([&] { return bench_program(workload, &own); }));
    else if (!bench_program(workload, &own))
        bench_pool(workload, group ? produce_group : produce_enqueue, trip);
}
