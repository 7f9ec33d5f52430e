/* tpoold's command line. */
#pragma once

#include "report/log.h"

typedef struct options {
    char *config_path, *state_dir, *socket_path; /* absolute, but for the config of a check */
    char *crontab_path;                          /* with it, config_path may be NULL */
    enum log_format log_format;
    bool check, strict, json;
    char *candidate, *candidate_name; /* for a check; may be NULL */
} Options;

/* The file that the tasks come from, for people. */
static inline const char *options_main_file(const struct options *options)
{
    return options->config_path ? options->config_path : options->crontab_path;
}

/* Returns false if the program is to exit now, with *status; it has printed why. */
bool options_parse(struct options *options, int argc, char **argv, int *status);
void options_clear(struct options *options);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)
