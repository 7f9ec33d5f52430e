/* What a run starts with: its user, environment, directory and input. Looked up for each run. */
#pragma once

#include "output/lines.h"
#include "supervise/system.h"

struct setting {
    const struct account *account;
    const char *directory;
    bool directory_is_optional;
    unsigned umask;
    const char *input; /* NULL: none */
    size_t input_length;
    char **envp;

    /* Storage for the above. */
    struct account own_account;
    GPtrArray *variables;
    GStringChunk *strings;
};

/* Warnings go to output. Clear the setting whatever this returns. */
bool setting_init(struct setting *setting, const struct system *system, const struct job *job,
                  struct output *output, char **error);
void setting_clear(struct setting *setting);

/* The job's standard input, or NULL. */
const char *job_input(const struct job *job, size_t *length);
