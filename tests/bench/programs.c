/* The drivers of the workloads that have the shapes of real programs. */
#include "bench.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct contestant *rival;

/* Loops. Every pass adds one to each cell, which proves that it came exactly once. */

enum { SHORT_ROW = 4096, ROWS = 16, CELLS = SHORT_ROW * ROWS, UNEVEN_ITEMS = 256 };
#define GAP (100 * US)

static _Alignas(64) double cells[CELLS];
static double passes;

/* Aligned, so that it takes the same time in every contestant's program. */
__attribute__((aligned(64))) static void add_one(size_t begin, size_t end, void *row)
{
    for (size_t i = begin; i < end; i++)
        ((double *)row)[i] += 1;
}

static void add_one_slowly(size_t begin, size_t end, void *row)
{
    for (size_t i = begin; i < end; i++)
        ((double *)row)[i] += compute((int64_t)i * 20) != 0;
}

static void loop_over_rows(size_t begin, size_t end, void *rows)
{
    for (size_t row = begin; row < end; row++)
        rival->loop(SHORT_ROW, add_one, (double *)rows + row * SHORT_ROW);
}

static int64_t time_loop(size_t count, range_fn *body)
{
    int64_t start = now_ns();
    rival->loop(count, body, cells);
    passes++;
    return now_ns() - start;
}

static int64_t short_loop(void)
{
    return time_loop(SHORT_ROW, add_one);
}

static int64_t long_loop(void)
{
    return time_loop(CELLS, add_one);
}

static int64_t loop_after_gap(void)
{
    CHECK(compute(GAP));
    return long_loop();
}

static int64_t nested_loop(void)
{
    return time_loop(ROWS, loop_over_rows);
}

static int64_t uneven_loop(void)
{
    return time_loop(UNEVEN_ITEMS, add_one_slowly);
}

static void bench_loop(int64_t (*step)(void), size_t cell_count)
{
    measure_steps(step);
    for (size_t i = 0; i < CELLS; i++)
        CHECK(cells[i] == (i < cell_count ? passes : 0));
}

/* Trees of tasks, in depth-first order, so that two threads seldom share a cache line. */

enum { NODES = (1 << 16) - 1 };
#define NODE_WORK 50

static struct node nodes[NODES];
static uint32_t trees_grown;

void visit_node(struct node *node)
{
    node->visits += compute(NODE_WORK) != 0;
}

/* Returns the first node that is still free. */
static struct node *branch(struct node *node, size_t descendants, uint32_t fan, struct node *free)
{
    if (descendants == 0)
        return free;
    *node = (struct node){ .children = free, .child_count = fan };
    free += fan;
    for (uint32_t i = 0; i < fan; i++)
        free = branch(&node->children[i], descendants / fan - 1, fan, free);
    return free;
}

static double grow_tree(void)
{
    int64_t start = now_ns();
    rival->tree(nodes);
    double rate = per_second(NODES, start);
    trees_grown++;
    for (size_t i = 0; i < NODES; i++)
        CHECK(nodes[i].visits == trees_grown);
    return rate;
}

static void bench_tree(uint32_t fan)
{
    CHECK(branch(nodes, NODES - 1, fan, nodes + 1) == nodes + NODES);
    measure("tasks/s", grow_tree);
}

/* Short tasks behind one that blocks. */

enum { SHORT_TASKS = 100 };
#define BLOCKED_TIME MS

static struct future shorts_done, blocker_done;
static unsigned shorts_left;

static void block(void *done)
{
    sleep_until(now_ns() + BLOCKED_TIME);
    future_complete(done);
}

static void run_short(void *done)
{
    CHECK(compute(US));
    if (__atomic_sub_fetch(&shorts_left, 1, __ATOMIC_ACQ_REL) == 0)
        future_run(done);
}

static int64_t pass_blocker(void)
{
    shorts_done = blocker_done = (struct future){ 0 };
    shorts_left = SHORT_TASKS;
    int64_t start = now_ns();
    rival->submit(block, &blocker_done);
    for (int i = 0; i < SHORT_TASKS; i++)
        rival->submit(run_short, &shorts_done);
    int64_t end = future_get(&shorts_done, 0);
    future_get(&blocker_done, 0);
    return end - start;
}

/* A trickle of small tasks. The submitter keeps time by spinning, and its CPU is not counted. */

enum { TRICKLE_TASKS = 10000 };
#define TRICKLE_GAP (50 * US)

static void run_small(void *future)
{
    future_run(future);
    CHECK(compute(US));
}

static void bench_trickle(void)
{
    static struct future futures[TRICKLE_TASKS];
    static int64_t submitted[TRICKLE_TASKS];
    static double us[TRICKLE_TASKS];
    int64_t due = now_ns(), others_cpu = cpu_ns() - thread_cpu_ns();
    for (int i = 0; i < TRICKLE_TASKS; i++) {
        for (due += TRICKLE_GAP; (submitted[i] = now_ns()) < due;)
            continue;
        rival->submit(run_small, &futures[i]);
    }
    for (int i = 0; i < TRICKLE_TASKS; i++)
        us[i] = (double)(future_get(&futures[i], 0) - submitted[i]) / US;
    report((double)(cpu_ns() - thread_cpu_ns() - others_cpu) / MS, "cpu_ms");
    report_latency(us, TRICKLE_TASKS);
}

/* A busy machine: a process for each CPU that never sleeps. */

enum { HOGS = 2 };

static void with_hogs(void (*bench)(void))
{
    pid_t hogs[HOGS], parent = getpid();
    for (int i = 0; i < HOGS; i++) {
        CHECK((hogs[i] = fork()) >= 0);
        if (hogs[i] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            while (getppid() == parent && compute(10 * MS))
                continue;
            _exit(0);
        }
    }
    bench();
    for (int i = 0; i < HOGS; i++)
        CHECK(kill(hogs[i], SIGKILL) == 0 && waitpid(hogs[i], NULL, 0) == hogs[i]);
}

static void long_loops(void)
{
    bench_loop(long_loop, CELLS);
}

static void round_trips(void)
{
    bench_roundtrip(rival->trip);
}

bool bench_program(const char *workload, const struct contestant *contestant)
{
    rival = contestant;
    if (is(workload, "loops_short"))
        bench_loop(short_loop, SHORT_ROW);
    else if (is(workload, "loops_gaps"))
        bench_loop(loop_after_gap, CELLS);
    else if (is(workload, "loops_nested"))
        bench_loop(nested_loop, CELLS);
    else if (is(workload, "loops_uneven"))
        bench_loop(uneven_loop, UNEVEN_ITEMS);
    else if (is(workload, "loops_loaded"))
        with_hogs(long_loops);
    else if (is(workload, "roundtrip_loaded"))
        with_hogs(round_trips);
    else if (is(workload, "spawn_tree"))
        bench_tree(2);
    else if (is(workload, "spawn_flat"))
        bench_tree(NODES - 1);
    else if (is(workload, "behind_blocker"))
        measure_steps(pass_blocker);
    else if (is(workload, "trickle"))
        bench_trickle();
    else
        return false;
    return true;
}

/* Idle timeouts. A repetition lasts one IDLE_TIME, so it pays for whatever a reset has put off. */

#define RESET_GAP (2 * US)

static struct {
    void (*reset)(uint32_t timer, int64_t now);
    void (*expire)(int64_t now);
    int64_t now;
    uint32_t dice;
} idle;

static double reset_many(void)
{
    enum { RESETS = IDLE_TIME / RESET_GAP, RESETS_PER_MS = MS / RESET_GAP };
    int64_t start = now_ns();
    uint32_t dice = idle.dice;
    for (int ms = 0; ms < RESETS / RESETS_PER_MS; ms++, idle.now += MS) {
        for (int i = 0; i < RESETS_PER_MS; i++) {
            dice = dice * 1664525 + 1013904223;
            idle.reset((uint64_t)dice * IDLE_TIMERS >> 32, idle.now);
        }
        if (idle.expire)
            idle.expire(idle.now);
    }
    idle.dice = dice;
    return per_second(RESETS, start);
}

void bench_resets(void (*reset)(uint32_t timer, int64_t now), void (*expire)(int64_t now))
{
    idle.reset = reset;
    idle.expire = expire;
    measure("ops/s", reset_many);
}
