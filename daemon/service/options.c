#include "service/options.h"

#include "config/paths.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2, GO_ON = -1 };

static const struct option long_options[] = {
    { "config", required_argument, NULL, 'c' },
    { "check", no_argument, NULL, 'k' },
    { "log", required_argument, NULL, 'l' },
    { "state-dir", required_argument, NULL, 'd' },
    { "socket", required_argument, NULL, 's' },
    { "help", no_argument, NULL, 'h' },
    { "version", no_argument, NULL, 'v' },
    { "crontab", required_argument, NULL, 't' },
    { "candidate", required_argument, NULL, 'C' },
    { "as", required_argument, NULL, 'A' },
    { "strict", no_argument, NULL, 'S' },
    { "json", no_argument, NULL, 'J' },
    { 0 },
};

static void print_help(void)
{
    g_autofree char *config = default_config_path(), *state = default_state_dir();
    g_autofree char *socket = default_socket_path();
    printf("Usage: tpoold [OPTION]...\n"
           "Runs scheduled tasks on named thread pools. Stays in the foreground.\n"
           "\n"
           "  -c, --config FILE    the config (%s)\n"
           "      --crontab FILE   run this crontab, as in a container; needs no config\n"
           "      --check          print the config's errors and warnings; run nothing\n"
           "      --candidate FILE with --check: take FILE in place of the drop-in of its name\n"
           "      --as NAME        with --candidate: the name that it will be installed as\n"
           "      --strict         with --check: fail on a warning too\n"
           "      --json           with --check: print the result as JSON\n"
           "      --log FORMAT     auto, journal, text or json (auto)\n"
           "      --state-dir DIR  where state and history are kept (%s)\n"
           "      --socket PATH    the socket for tpoolctl (%s)\n"
           "  -h, --help           print this text\n"
           "      --version        print the version\n"
           "\n"
           "SIGHUP reloads the config. SIGTERM and SIGINT stop the daemon once its running tasks\n"
           "have ended; a second one skips the wait.\n",
           config, state, socket);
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
    case 't':
        return set_path(&options->crontab_path, value);
    case 'd':
        return set_path(&options->state_dir, value);
    case 's':
        return set_path(&options->socket_path, value);
    case 'k':
        options->check = true;
        return GO_ON;
    case 'C':
        return set_path(&options->candidate, value);
    case 'A':
        return set_path(&options->candidate_name, value);
    case 'S':
        options->strict = true;
        return GO_ON;
    case 'J':
        options->json = true;
        return GO_ON;
    case 'l':
        if (!log_format_parse(value, &options->log_format))
            return usage_error("--log takes auto, journal, text or json", value);
        return GO_ON;
    case 'h':
        print_help();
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
    if (!*path || g_path_is_absolute(*path))
        return;
    g_autofree char *relative = *path;
    g_autofree char *here = g_get_current_dir();
    *path = g_build_filename(here, relative, NULL);
}

static void fill_defaults(struct options *options)
{
    bool is_alone = options->crontab_path && !options->config_path;
    bool lacks_place = !options->state_dir || !options->socket_path;
    g_autofree char *scratch = is_alone && lacks_place ? scratch_dir(!options->check) : NULL;
    if (!options->config_path && !is_alone)
        options->config_path = default_config_path();
    if (!options->state_dir)
        options->state_dir =
            scratch ? g_build_filename(scratch, "state", NULL) : default_state_dir();
    if (!options->socket_path)
        options->socket_path = scratch && !g_getenv("TPOOLD_SOCKET")
                                   ? g_build_filename(scratch, "control", NULL)
                                   : default_socket_path();
}

static const char *lacking_option(const struct options *options)
{
    if (options->candidate_name && !options->candidate)
        return "--candidate";
    if (options->candidate && options->crontab_path && !options->config_path)
        return "--config";
    bool is_for_check = options->candidate || options->strict || options->json;
    return is_for_check && !options->check ? "--check" : NULL;
}

bool options_parse(struct options *options, int argc, char **argv, int *status)
{
    *options = (struct options){ .log_format = LOG_FORMAT_AUTO };
    for (int option; (option = getopt_long(argc, argv, "c:h", long_options, NULL)) != -1;) {
        *status = apply_option(options, option, optarg);
        if (*status != GO_ON)
            return false;
    }
    if (optind < argc) {
        *status = usage_error("unexpected argument (name a config with -c)", argv[optind]);
        return false;
    }

    const char *lacking = lacking_option(options);
    if (lacking) {
        *status = usage_error("one of those options needs another", lacking);
        return false;
    }
    fill_defaults(options);

    /* Tasks and clients use these paths from other directories. */
    make_absolute(&options->state_dir);
    make_absolute(&options->socket_path);
    if (!options->check) {
        make_absolute(&options->config_path);
        make_absolute(&options->crontab_path);
    }
    return true;
}

void options_clear(struct options *options)
{
    g_free(options->config_path);
    g_free(options->crontab_path);
    g_free(options->state_dir);
    g_free(options->socket_path);
    g_free(options->candidate);
    g_free(options->candidate_name);
}
