/* bare_timer JOBS PROGRAM [ARGUMENT...]: the least that a scheduler can do. At the top of every
 * second, up to four threads between them spawn the program that many times. */
#include <pthread.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4 };

static long jobs;
static char **command;

static void *spawn_each_second(void *first_job)
{
    for (;;) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){ now.tv_sec + 1, 0 },
                        NULL);
        for (long job = (intptr_t)first_job; job < jobs; job += THREADS) {
            pid_t pid;
            if (posix_spawn(&pid, command[0], NULL, NULL, command, environ) != 0)
                exit(EXIT_FAILURE);
            waitpid(pid, NULL, 0);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    jobs = strtol(argv[1], NULL, 10);
    command = argv + 2;
    for (intptr_t first_job = 1; first_job < THREADS && first_job < jobs; first_job++)
        if (pthread_create(&(pthread_t){ 0 }, NULL, spawn_each_second, (void *)first_job) != 0)
            return EXIT_FAILURE;
    spawn_each_second(NULL);
}
