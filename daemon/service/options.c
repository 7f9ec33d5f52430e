#include "service/options.h"

#include "config/paths.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, GO_ON = -1 };

static const struct option long_options[] = {
    { "config", required_argument, NULL, 'c' }, { "check", no_argument, NULL, 'k' },
    { "log", required_argument, NULL, 'l' },    { "state-dir", required_argument, NULL, 'd' },
    { "socket", required_argument, NULL, 's' }, { "help", no_argument, NULL, 'h' },
    { "version", no_argument, NULL, 'v' },      { 0 },
};

static void print_help(const struct options *options)
{
    printf("Usage: tpoold [OPTION]...\n"
           "Runs scheduled tasks on named thread pools. Stays in the foreground.\n"
           "\n"
           "  -c, --config FILE    the config (%s)\n"
           "      --check          print the config's errors and warnings; run nothing\n"
           "      --log FORMAT     auto, journal, text or json (auto)\n"
           "      --state-dir DIR  where state and history are kept (%s)\n"
           "      --socket PATH    the socket for tpoolctl (%s)\n"
           "  -h, --help           print this text\n"
           "      --version        print the version\n"
           "\n"
           "SIGHUP reloads the config. SIGTERM and SIGINT stop the daemon once its running tasks\n"
           "have ended; a second one skips the wait.\n",
           options->config_path, options->state_dir, options->socket_path);
}

static int usage_error(const char *complaint, const char *word)
{
    if (complaint)
        fprintf(stderr, "tpoold: %s: '%s'\n", complaint, word);
    fputs("Try 'tpoold --help'.\n", stderr);
    return EXIT_USAGE;
}

static int set_path(char **path, const char *value)
{
    if (!*value)
        return usage_error("a path cannot be empty", value);
    g_free(*path);
    *path = g_strdup(value);
    return GO_ON;
}

static int apply_option(struct options *options, int option, const char *value)
{
    switch (option) {
    case 'c':
        return set_path(&options->config_path, value);
    case 'd':
        return set_path(&options->state_dir, value);
    case 's':
        return set_path(&options->socket_path, value);
    case 'k':
        options->check = true;
        return GO_ON;
    case 'l':
        if (!log_format_parse(value, &options->log_format))
            return usage_error("--log takes auto, journal, text or json", value);
        return GO_ON;
    case 'h':
        print_help(options);
        return EXIT_SUCCESS;
    case 'v':
        puts("tpoold " TPOOLD_VERSION);
        return EXIT_SUCCESS;
    default:
        return usage_error(NULL, NULL);
    }
}

static void make_absolute(char **path)
{
    if (g_path_is_absolute(*path))
        return;
    g_autofree char *relative = *path;
    g_autofree char *here = g_get_current_dir();
    *path = g_build_filename(here, relative, NULL);
}

bool options_parse(struct options *options, int argc, char **argv, int *status)
{
    *options = (struct options){
        .config_path = default_config_path(),
        .state_dir = default_state_dir(),
        .socket_path = default_socket_path(),
        .log_format = LOG_FORMAT_AUTO,
    };
    for (int option; (option = getopt_long(argc, argv, "c:h", long_options, NULL)) != -1;) {
        *status = apply_option(options, option, optarg);
        if (*status != GO_ON)
            return false;
    }
    if (optind < argc) {
        *status = usage_error("unexpected argument (name a config with -c)", argv[optind]);
        return false;
    }

    /* Tasks and clients use these paths from other directories. */
    make_absolute(&options->state_dir);
    make_absolute(&options->socket_path);
    if (!options->check)
        make_absolute(&options->config_path);
    return true;
}

void options_clear(struct options *options)
{
    g_free(options->config_path);
    g_free(options->state_dir);
    g_free(options->socket_path);
}
