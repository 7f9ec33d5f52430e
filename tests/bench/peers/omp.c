/* GCC's OpenMP.  Usage: omp loops_*|spawn_* static|dynamic|passive
 *   static, dynamic  a loop's schedule; an inner loop is serial, as it is by default
 *   passive          dynamic, and `run` sets OMP_WAIT_POLICY so that threads sleep at once */
#include "../bench.h"

enum { THREADS = 2, PIECES = 16 };

static void loop_static(size_t count, range_fn *body, void *arg)
{
#pragma omp parallel for schedule(static) num_threads(THREADS)
    for (size_t i = 0; i < THREADS; i++)
        body(count * i / THREADS, count * (i + 1) / THREADS, arg);
}

static void loop_dynamic(size_t count, range_fn *body, void *arg)
{
#pragma omp parallel for schedule(dynamic) num_threads(THREADS)
    for (size_t i = 0; i < PIECES; i++)
        body(count * i / PIECES, count * (i + 1) / PIECES, arg);
}

static void grow(struct node *node)
{
    visit_node(node);
    for (uint32_t i = 0; i < node->child_count; i++) {
#pragma omp task
        grow(&node->children[i]);
    }
}

static void tree(struct node *root)
{
#pragma omp parallel num_threads(THREADS)
#pragma omp single
    grow(root);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    struct contestant omp = { .loop = is(argv[2], "static") ? loop_static : loop_dynamic,
                              .tree = tree };
    bench_begin(argv[1], "omp", argv[2]);
    CHECK(bench_program(argv[1], &omp));
}
