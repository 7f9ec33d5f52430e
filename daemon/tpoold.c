#include "service/options.h"
#include "service/service.h"
#include "supervise/init.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Otherwise a socket or a database could take a closed one's number, and be sent the log. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            exit(EXIT_FAILURE);
}

/* As it was named at the start, links unresolved: an upgrade may replace the file or a link. */
static char *own_path(void)
{
    return g_canonicalize_filename((const char *)getauxval(AT_EXECFN), NULL);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();

    g_auto(Options) options = { 0 };
    int status;
    if (!options_parse(&options, argc, argv, &status))
        return status;
    if (options.check)
        return config_check(&options);

    /* Each arena keeps its own peak, so an arena for each thread makes memory creep. */
    mallopt(M_ARENA_MAX, 2);
    /* Small freed blocks would be merged all at once, which after a large batch stalls every
     * thread. */
    mallopt(M_MXFAST, 0);

    serve_as_init();
    g_autofree char *program = own_path();
    struct service_end end = service_run(&options, program);
    if (end.restart) {
        execv(program, argv);
        fprintf(stderr, "tpoold: cannot restart as %s: %s\n", program, g_strerror(errno));
        _exit(EXIT_FAILURE);
    }
    /* Exit handlers would run under the feet of a thread that is still going. */
    if (end.threads_remain)
        _exit(end.status);
    return end.status;
}
