/* Starts 40 idle threads, whose stacks take far more addresses than memory. */
#include <pthread.h>
#include <unistd.h>

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    for (int i = 0; i < 40; i++)
        if (pthread_create(&thread, NULL, idle, NULL) != 0)
            return 1;
    return 0;
}
