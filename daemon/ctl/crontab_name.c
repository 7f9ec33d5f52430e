/* Names for imported jobs: "alice-backup", "alternc-sqlbackup-weekly". The first part, a user or a
 * file, keeps the names of different crontabs apart. A name is only a label, so a rough reading of
 * the shell's syntax will do. */
#include "ctl/crontab_reader.h"

#include <string.h>

#define MAX_PART 32

/* These prepare for the real command, or decide whether it runs. */
static const char *const preludes[] = {
    "cd", "test",   "[",      "[[",  "sleep", "which",  "command", "type",  "exit", "true", "false",
    ".",  "source", "export", "set", "umask", "ulimit", "mkdir",   "pgrep", "grep", NULL,
};

/* These run the program that follows them. */
static const char *const wrappers[] = {
    "env",     "nice",    "ionice",    "nohup", "flock",  "timeout", "sudo", "exec", "time",
    "chronic", "run-one", "run-parts", "sh",    "bash",   "php",     "perl", "ruby", "node",
    "python",  "python3", "if",        "then",  "setsid", "!",       "{",    NULL,
};

static const char *const script_suffixes[] = { ".sh", ".py", ".pl", ".php", ".rb", ".js" };

struct label {
    char *program;
    char *argument; /* tells apart jobs of one program; may be NULL */
};

/* Lower-case words with dashes between, or NULL if there are none. */
static char *slug(const char *text)
{
    g_autoptr(GString) slug = g_string_new("");
    bool gap = false;
    for (; *text && slug->len + gap < MAX_PART; text++) {
        if (g_ascii_isalnum(*text))
            g_string_append_printf(slug, "%s%c", gap ? "-" : "", g_ascii_tolower(*text));
        gap = !g_ascii_isalnum(*text) && slug->len > 0;
    }
    return slug->len ? g_strdup(slug->str) : NULL;
}

static char *file_name(const char *path)
{
    char *name = g_path_get_basename(path);
    for (size_t i = 0; i < G_N_ELEMENTS(script_suffixes); i++)
        if (g_str_has_suffix(name, script_suffixes[i]))
            *strrchr(name, '.') = '\0';
    return name;
}

static bool may_be_program(const char *word)
{
    bool is_variable = *word == '$' && !strchr(word, '/');
    return *word && *word != '-' && !g_ascii_isdigit(*word) && !is_variable &&
           !strpbrk(word, "=<>") && !g_str_has_suffix(word, ".lock");
}

/* Only a plain word that follows no option: anything else could be a password. */
static char *first_argument(char **words)
{
    for (; *words && !strpbrk(*words, "<>#"); words++) {
        if (**words == '-' && !strchr(*words, '='))
            return NULL;
        if (g_ascii_isalpha(**words) && !strpbrk(*words, "=/@$"))
            return slug(*words);
    }
    return NULL;
}

static struct label label_simple_command(const char *text)
{
    g_auto(GStrv) words = g_strsplit_set(text, CRONTAB_BLANKS "\"'", -1);
    for (char **word = words; *word && **word != '#'; word++) {
        if (!may_be_program(*word))
            continue;
        g_autofree char *program = file_name(*word);
        if (g_strv_contains(preludes, program))
            break;
        if (!g_strv_contains(wrappers, program))
            return (struct label){ slug(program), first_argument(word + 1) };
    }
    return (struct label){ 0 };
}

static struct label label_command(const char *command)
{
    g_auto(GStrv) parts = g_strsplit_set(command, ";&|", -1);
    for (char **part = parts; *part; part++) {
        struct label label = label_simple_command(g_strdelimit(*part, "()", ' '));
        if (label.program)
            return label;
        g_free(label.argument);
    }
    return (struct label){ g_strdup("job"), NULL };
}

static char *name_prefix(const struct crontab_source *source)
{
    g_autofree char *file = g_path_get_basename(source->path);
    char *prefix = slug(source->user ? source->user : file);
    return prefix ? prefix : g_strdup("cron");
}

/* Returns how often the key has been counted now. */
static size_t count_up(GHashTable *counts, const char *key)
{
    size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, key)) + 1;
    g_hash_table_insert(counts, (void *)key, GSIZE_TO_POINTER(count));
    return count;
}

static const char *keep_joined(struct crontab *crontab, const char *first, const char *second)
{
    g_autofree char *joined = g_strjoin("-", first, second, NULL);
    return crontab_keep(crontab, joined);
}

static const char *unused_name(struct crontab *crontab, GHashTable *taken, const char *wanted)
{
    const char *name = wanted;
    for (size_t number = count_up(taken, wanted); number > 1;) {
        g_autofree char *suffix = g_strdup_printf("%zu", number);
        name = keep_joined(crontab, wanted, suffix);
        number = count_up(taken, name) > 1 ? count_up(taken, wanted) : 1;
    }
    return name;
}

void crontab_name_jobs(struct crontab *crontab)
{
    g_autofree char *prefix = name_prefix(&crontab->source);
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        struct crontab_job *job = &g_array_index(crontab->jobs, struct crontab_job, i);
        struct label label = label_command(job->command);
        job->name =
            keep_joined(crontab, prefix, strcmp(prefix, label.program) ? label.program : NULL);
        count_up(wanted, job->name);
        g_ptr_array_add(arguments, label.argument);
        g_free(label.program);
    }

    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        struct crontab_job *job = &g_array_index(crontab->jobs, struct crontab_job, i);
        if (GPOINTER_TO_SIZE(g_hash_table_lookup(wanted, job->name)) > 1)
            job->name = keep_joined(crontab, job->name, arguments->pdata[i]);
        job->name = unused_name(crontab, taken, job->name);
    }
}
