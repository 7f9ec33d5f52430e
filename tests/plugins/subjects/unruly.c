/* A plugin that does whatever its `do` argument says, for tests. */
#include <tpoold_plugin.h>

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef EDITION
#define EDITION 1
#endif
#ifndef ABI
#define ABI TPOOLD_PLUGIN_ABI
#endif

enum { NAP_USEC = 2000, LEAK_SIZE = 8 << 20, FLOOD_LINES = 200000, HOST_CHANNEL = 3 };

static const struct tpoold_arg args[] = {
    { .name = "do", .type = TPOOLD_STRING, .required = true },
    { .name = "file", .type = TPOOLD_STRING },
    { .name = "count", .type = TPOOLD_INTEGER },
    { .name = "ratio", .type = TPOOLD_NUMBER },
    { .name = "flag", .type = TPOOLD_BOOLEAN },
    { .name = "wait", .type = TPOOLD_DURATION },
    { .name = "size", .type = TPOOLD_SIZE },
    { .name = "words", .type = TPOOLD_STRINGS },
    { 0 },
};

static bool asks(struct tpoold_call *call, const char *deed)
{
    return strcmp(tpoold_string(call, "do", ""), deed) == 0;
}

/* A sanitizer's handler would turn the signal into a report. */
static void crash(void)
{
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

static void note(struct tpoold_call *call, const char *word)
{
    FILE *file = fopen(tpoold_string(call, "file", "/dev/null"), "ae");
    if (file) {
        fprintf(file, "%s\n", word);
        fclose(file);
    }
}

static bool check(struct tpoold_call *call)
{
    if (asks(call, "crash_in_check"))
        crash();
    if (asks(call, "tell_checker"))
        return tpoold_fail(call, "checked by uid=%d pid=%d.", getuid(), getpid());
    return tpoold_integer(call, "count", 0) >= 0 || tpoold_fail(call, "count is negative");
}

static bool setup(struct tpoold_call *call)
{
    if (asks(call, "fail_first_setup") && call->attempt == 1)
        return tpoold_fail(call, "no setup today");
    if (asks(call, "count"))
        note(call, "setup");
    call->state = calloc(1, sizeof(int));
    return call->state;
}

static void teardown(struct tpoold_call *call)
{
    if (asks(call, "count"))
        note(call, "teardown");
    free(call->state);
}

static void show_args(struct tpoold_call *call)
{
    tpoold_log(call, "%" PRId64 " %g %d %" PRId64 " %" PRId64, tpoold_integer(call, "count", 7),
               tpoold_number(call, "ratio", 7), tpoold_boolean(call, "flag", false),
               tpoold_duration(call, "wait", 7), tpoold_size(call, "size", 7));
    for (const char *const *word = tpoold_strings(call, "words"); *word; word++)
        tpoold_log(call, "%s", *word);
}

static void show_setting(struct tpoold_call *call)
{
    char folder[4096];
    mode_t mask = umask(0);
    printf("uid=%d umask=%03o dir=%s A=%s run=%s\n", getuid(), mask, getcwd(folder, sizeof folder),
           getenv("A") ? getenv("A") : "unset", getenv("TPOOLD_RUN"));
    fputs("no newline", stderr);
    setenv("A", "left behind", true);
    if (chdir("/proc") < 0)
        tpoold_fail(call, "no /proc");
}

static void *wait_for_good(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static bool leak_process(struct tpoold_call *call, const char *kind)
{
    pid_t child = fork();
    if (child != 0)
        return child > 0 && (strcmp(kind, "detached") != 0 || waitpid(child, NULL, 0) == child);
    child = strcmp(kind, "detached") == 0 && setsid() > 0 ? fork() : 0;
    char id[16];
    snprintf(id, sizeof id, "%d", getpid());
    if (child == 0)
        note(call, id);
    if (child == 0 && strcmp(kind, "zombie") != 0)
        wait_for_good(NULL);
    return kill(getpid(), SIGKILL);
}

/* Neighbours that differ in their rights are not merged. */
static bool leak_mappings(int count, size_t size)
{
    for (int i = 0; i < count; i++)
        if (mmap(NULL, size, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            return false;
    return true;
}

static bool leak(struct tpoold_call *call, const char *kind)
{
    static char *volatile memory;
    pthread_t thread;
    timer_t timer;
    if (strcmp(kind, "memory") == 0)
        return (memory = malloc(LEAK_SIZE)) && memset(memory, 1, LEAK_SIZE);
    if (strcmp(kind, "addresses") == 0)
        return leak_mappings(1, 8 * (size_t)LEAK_SIZE);
    if (strcmp(kind, "mappings") == 0)
        return leak_mappings(200, 1);
    if (strcmp(kind, "high_descriptor") == 0)
        return fcntl(STDIN_FILENO, F_DUPFD, 200) >= 0;
    if (strcmp(kind, "thread") == 0)
        return pthread_create(&thread, NULL, wait_for_good, NULL) == 0;
    if (strcmp(kind, "timer") == 0)
        return timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0;
    if (strcmp(kind, "alarm") == 0)
        return alarm(1000) == 0;
    return leak_process(call, kind);
}

/* It prints once the file is there. */
static void leave_printer(struct tpoold_call *call)
{
    if (fork() != 0)
        return;
    while (access(tpoold_string(call, "file", ""), F_OK) < 0)
        usleep(NAP_USEC);
    for (int i = 1; i <= tpoold_integer(call, "count", 0); i++)
        dprintf(STDERR_FILENO, "stray %d\n", i);
    dprintf(STDERR_FILENO, "end\nunfinished");
    wait_for_good(NULL);
}

static void show_thread(struct tpoold_call *call)
{
    char name[16];
    pthread_getname_np(pthread_self(), name, sizeof name);
    tpoold_log(call, "%s %d", name, getpriority(PRIO_PROCESS, 0));
}

static void misbehave(struct tpoold_call *call)
{
    if (asks(call, "crash"))
        crash();
    if (asks(call, "exit"))
        exit((int)tpoold_integer(call, "count", 0));
    if (asks(call, "deaf"))
        signal(SIGTERM, SIG_IGN);
    if (asks(call, "hang") || asks(call, "deaf"))
        for (tpoold_log(call, "%d", getpid());;)
            pause();
    while (asks(call, "spin"))
        continue;
    const char *kind = *tpoold_strings(call, "words");
    if (asks(call, "leak") && !leak(call, kind ? kind : "memory"))
        tpoold_fail(call, "it can leak no more");
    if (asks(call, "leak_descriptor") && open("/dev/null", O_RDONLY) < 0)
        tpoold_fail(call, "out of descriptors");
    if (asks(call, "leave_printer"))
        leave_printer(call);
    if (asks(call, "scribble") && write(HOST_CHANNEL, "junk", 4) > 0)
        pause();
    for (int i = 1; asks(call, "flood") && i <= FLOOD_LINES; i++)
        tpoold_log(call, "line %d", i);
}

static bool run(struct tpoold_call *call)
{
    int runs = ++*(int *)call->state;
    if (asks(call, "count"))
        tpoold_log(call, "%s %d", call->task, runs);
    if (asks(call, "pid") || asks(call, "leak"))
        tpoold_log(call, "%d", getpid());
    if (asks(call, "input"))
        tpoold_log(call, "%zu %.5s", call->input_length, call->input_length ? call->input : "");
    if (asks(call, "args"))
        show_args(call);
    if (asks(call, "setting"))
        show_setting(call);
    if (asks(call, "thread"))
        show_thread(call);
    if (asks(call, "misread"))
        tpoold_integer(call, "file", 0);
    if (asks(call, "listen")) {
        if (!tpoold_stop_requested(call))
            tpoold_log(call, "listening, run %d of this state", runs);
        while (!tpoold_stop_requested(call) && access(tpoold_string(call, "file", ""), F_OK) < 0)
            usleep(NAP_USEC);
        tpoold_log(call, "edition %d", EDITION);
    }
    if (asks(call, "quiet")) {
        note(call, getenv("TPOOLD_RUN"));
        for (const char *gate = *tpoold_strings(call, "words"); gate && access(gate, F_OK) < 0;)
            usleep(NAP_USEC);
    }
    if (asks(call, "fail_at_length"))
        return tpoold_fail(call, "%03000d", 7);
    misbehave(call);
    return !asks(call, "fail") || tpoold_fail(call, "as asked, %d%%", 100);
}

#ifdef NAMELESS
#undef TPOOLD_PLUGIN
#define TPOOLD_PLUGIN const struct tpoold_plugin some_other_name
#endif
TPOOLD_PLUGIN = { ABI, args, check, setup, run, teardown };
