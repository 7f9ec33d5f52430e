/* The thread factory. */
#include "fixture.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* What a task finds on its thread. */
static struct {
    char name[TPOOL_NAME_SIZE], kernel_name[16];
    size_t stack_size;
    cpu_set_t cpus;
    sigset_t blocked;
    int nice;
} seen;

static int look_around(void *unused)
{
    (void)unused;
    pthread_attr_t attributes;
    assert_ok(pthread_getattr_np(pthread_self(), &attributes));
    assert_ok(pthread_attr_getstacksize(&attributes, &seen.stack_size));
    pthread_attr_destroy(&attributes);
    assert_ok(sched_getaffinity(0, sizeof seen.cpus, &seen.cpus));
    assert_ok(pthread_sigmask(SIG_BLOCK, NULL, &seen.blocked));
    assert_ok(prctl(PR_GET_NAME, seen.kernel_name));
    ck_assert_ptr_nonnull(memccpy(seen.name, tpool_worker_name(), '\0', sizeof seen.name));
    seen.nice = getpriority(PRIO_PROCESS, 0);
    return 0;
}

static void look_at_a_worker(void)
{
    assert_ok(tpool_execute(pool, look_around, NULL));
    drain();
}

static unsigned last_usable_cpu(void)
{
    cpu_set_t cpus;
    unsigned cpu = CPU_SETSIZE - 1;
    assert_ok(sched_getaffinity(0, sizeof cpus, &cpus));
    while (!CPU_ISSET(cpu, &cpus))
        cpu--;
    return cpu;
}

START_TEST(the_factory_sets_stack_cpus_and_nice)
{
    enum { STACK = 24 << 20 };
    unsigned cpu = last_usable_cpu(), cpus[] = { cpu };
    char name[] = "io";
    struct tpool_config config = tpool_single();
    config.threads = (struct tpool_threads){ .name = name,
                                             .stack_size = STACK,
                                             .cpus = cpus,
                                             .cpu_count = 1,
                                             .set_nice = true,
                                             .nice = 19 };
    open_pool(config, THREADED);
    name[0] = 'X'; /* the pool has its own copies */
    cpus[0] = 1000;

    look_at_a_worker();
    ck_assert_str_eq(seen.name, "io-1");
    ck_assert_uint_ge(seen.stack_size, STACK);
    ck_assert(CPU_COUNT(&seen.cpus) == 1 && CPU_ISSET(cpu, &seen.cpus));
    ck_assert_int_eq(seen.nice, 19);
    ck_assert_ptr_null(tpool_worker_name());
}
END_TEST

START_TEST(a_long_name_is_cut_but_keeps_its_number)
{
    char name[300] = "";
    memset(name, 'n', sizeof name - 1);
    struct tpool_config config = tpool_single();
    config.threads.name = name;
    open_pool(config, THREADED);
    look_at_a_worker();
    ck_assert_str_eq(seen.kernel_name, "nnnnnnnnnnnnn-1");
    ck_assert_str_eq(seen.name + strspn(seen.name, "n"), "-1");
}
END_TEST

static void *submit_from_a_changed_thread(void *unused)
{
    cpu_set_t one;
    sigset_t all;
    CPU_ZERO(&one);
    CPU_SET(last_usable_cpu(), &one);
    sigfillset(&all);
    assert_ok(sched_setaffinity(0, sizeof one, &one));
    assert_ok(pthread_sigmask(SIG_SETMASK, &all, NULL));
    look_at_a_worker();
    return unused;
}

START_TEST(a_worker_takes_after_the_creator_and_not_the_submitter)
{
    cpu_set_t cpus;
    sigset_t one, before;
    pthread_t submitter;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    assert_ok(sched_getaffinity(0, sizeof cpus, &cpus));
    assert_ok(pthread_sigmask(SIG_SETMASK, &one, &before));
    open_pool(tpool_single(), THREADED);
    assert_ok(pthread_sigmask(SIG_SETMASK, &before, NULL));

    assert_ok(pthread_create(&submitter, NULL, submit_from_a_changed_thread, NULL));
    assert_ok(pthread_join(submitter, NULL));
    ck_assert_str_eq(seen.name, "tpool-1");
    ck_assert(CPU_EQUAL(&seen.cpus, &cpus));
    ck_assert(sigismember(&seen.blocked, SIGUSR1) && !sigismember(&seen.blocked, SIGUSR2));
}
END_TEST

static void note_start(const char *name, void *context)
{
    (void)context;
    note("start:%s:%d", name, probes[1].runs + probes[2].runs);
}

static void note_exit(const char *name, void *context)
{
    (void)context;
    ck_assert_str_eq(tpool_worker_name(), name);
    note("exit:%s", name);
}

static void note_terminated(struct tpool *ended, void *context)
{
    (void)ended, (void)context;
    note("terminated");
}

START_TEST(each_thread_gets_its_start_and_exit_callbacks)
{
    struct tpool_config config = sized(0, 1, 1);
    config.settings.keep_alive = 0;
    config.threads.start = note_start;
    config.threads.exit = note_exit;
    config.hooks.terminated = note_terminated;
    open_pool(config, THREADED);
    assert_ok(submit(quick(1)));
    WAIT_UNTIL(strstr(notes(), "exit"));
    submit_held(2, 2);
    drain();
    ck_assert_str_eq(notes(), "start:p-1:0 exit:p-1 start:p-2:1 exit:p-2 terminated");
}
END_TEST

START_TEST(the_library_installs_no_signal_handler)
{
    static struct sigaction before[NSIG], now;
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, NULL, &before[signal]);
    open_pool(tpool_single(), THREADED);
    assert_ok(schedule(quick(1), after(0)));
    expect_end(1, TPOOL_SUCCEEDED);
    for (int signal = 1; signal < NSIG; signal++)
        if (sigaction(signal, NULL, &now) == 0)
            ck_assert(now.sa_handler == before[signal].sa_handler);
}
END_TEST

START_TEST(a_new_factory_replaces_each_worker_once_it_is_idle)
{
    open_pool(sized(1, 1, 2), _i);
    submit_held(1, 2);
    expect_running("1");
    ck_assert_int_eq(tpool_set_threads(pool, &(struct tpool_threads){ .stack_size = 1 }), -EINVAL);
    assert_ok(tpool_set_threads(pool, &(struct tpool_threads){ .name = "q" }));
    complete(1);
    complete(2);
    expect_stats(1, 0, 0, 2);
    assert_ok(tpool_set_threads(pool, &(struct tpool_threads){ .name = "q" }));
    submit_held(3, 3);
    complete(3);
    for (int id = 1; id <= 3; id++)
        note("%s", probes[id].worker);
    ck_assert_str_eq(notes(), "p-1 q-1 q-2");
    ck_assert_uint_eq(tpool_get_stats(pool).largest_pool_size, 1);
}
END_TEST

static void note_refusal(const struct tpool_task *task, const struct tpool_outcome *outcome,
                         void *context)
{
    (void)context;
    ck_assert(!task && outcome->code == -EINVAL);
    note("%s", outcome->message);
}

START_TEST(a_setting_that_the_system_refuses_is_reported_and_the_worker_goes_on)
{
    struct tpool_config config = sized(1, 1, 1);
    config.threads.cpus = (const unsigned[]){ CPU_SETSIZE - 1 };
    config.threads.cpu_count = 1;
    config.hooks.failed = note_refusal;
    open_pool(config, THREADED);
    assert_ok(submit(quick(1)));
    expect_end(1, TPOOL_SUCCEEDED);
    ck_assert_ptr_nonnull(strstr(notes(), "CPUs of p-1"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("lib/threads");
    TCase *tcase = fixture_case(suite, "threads");
    tcase_add_test(tcase, the_factory_sets_stack_cpus_and_nice);
    tcase_add_test(tcase, a_long_name_is_cut_but_keeps_its_number);
    tcase_add_test(tcase, a_worker_takes_after_the_creator_and_not_the_submitter);
    tcase_add_test(tcase, each_thread_gets_its_start_and_exit_callbacks);
    tcase_add_test(tcase, the_library_installs_no_signal_handler);
    add_in_both_modes(tcase, a_new_factory_replaces_each_worker_once_it_is_idle);
    tcase_add_test(tcase, a_setting_that_the_system_refuses_is_reported_and_the_worker_goes_on);
    return suite;
}
