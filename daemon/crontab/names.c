/* A name is only a label, so a rough reading of the shell's syntax will do. */
#include "crontab/names.h"

#include "crontab/reader.h"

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

void crontab_name_for_import(struct crontab *crontab)
{
    g_autofree char *prefix = name_prefix(&crontab->source);
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        struct crontab_job *job = crontab_job_at(crontab, i);
        struct label label = label_command(job->command);
        job->name =
            keep_joined(crontab, prefix, strcmp(prefix, label.program) ? label.program : NULL);
        count_up(wanted, job->name);
        g_ptr_array_add(arguments, label.argument);
        g_free(label.program);
    }

    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        struct crontab_job *job = crontab_job_at(crontab, i);
        if (GPOINTER_TO_SIZE(g_hash_table_lookup(wanted, job->name)) > 1)
            job->name = keep_joined(crontab, job->name, arguments->pdata[i]);
        job->name = unused_name(crontab, taken, job->name);
    }
}

char *crontab_job_name(const struct crontab_job *job, const char *prefix)
{
    enum { DIGITS = 4 };
    /* Stored history goes by the name, so this must not change between releases. */
    g_autofree char *whole =
        g_strjoin("\n", job->user ? job->user : "", job->command, job->input, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
    struct label label = label_command(job->command);
    char *name = g_strdup_printf("%s%s-%.*s", prefix, label.program, DIGITS, digest);
    g_free(label.program);
    g_free(label.argument);
    return name;
}

static const char *times_of(const struct crontab_job *job)
{
    return job->schedule ? job->schedule : TIMES_NEVER;
}

static void put(GPtrArray *array, size_t index, void *item)
{
    if (index >= array->len)
        g_ptr_array_set_size(array, (int)index + 1);
    array->pdata[index] = item;
}

static bool is_free(const GPtrArray *array, size_t index)
{
    return index >= array->len || !array->pdata[index];
}

/* A job keeps the number that its times had. The others take, in order, the numbers of those whose
 * times are gone, and then new ones. Moves them to a new array, at their numbers less one. */
static GPtrArray *number_twins(GPtrArray *jobs, char **known)
{
    GPtrArray *numbered = g_ptr_array_new();
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    size_t known_count = known ? g_strv_length(known) : 0;
    for (size_t i = known_count; i-- > 0;)
        g_hash_table_insert(numbers, known[i], GSIZE_TO_POINTER(i + 1));
    for (unsigned i = 0; i < jobs->len; i++) {
        size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, times_of(jobs->pdata[i])));
        if (number && is_free(numbered, number - 1))
            put(numbered, number - 1, g_steal_pointer(&jobs->pdata[i]));
    }

    size_t vacated = 0, unused = 0;
    for (unsigned i = 0; i < jobs->len; i++) {
        if (!jobs->pdata[i])
            continue;
        while (vacated < known_count && (!*known[vacated] || !is_free(numbered, vacated)))
            vacated++;
        while (!is_free(numbered, unused))
            unused++;
        put(numbered, vacated < known_count ? vacated : unused, g_steal_pointer(&jobs->pdata[i]));
    }
    return numbered;
}

static void name_twins(struct crontab *crontab, const char *name, GPtrArray *jobs,
                       GHashTable *known, GHashTable *now_known)
{
    g_autoptr(GPtrArray) numbered = number_twins(jobs, g_hash_table_lookup(known, name));
    if (numbered->len == 1)
        return;
    char **times = g_new0(char *, numbered->len + 1);
    for (unsigned i = 0; i < numbered->len; i++) {
        struct crontab_job *job = numbered->pdata[i];
        g_autofree char *number = g_strdup_printf("%u", i + 1);
        times[i] = g_strdup(job ? times_of(job) : "");
        if (job && i > 0)
            job->name = keep_joined(crontab, name, number);
    }
    g_hash_table_insert(now_known, g_strdup(name), times);
}

GHashTable *twin_table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_strfreev);
}

GHashTable *crontab_name_for_good(struct crontab *crontab, const char *prefix, GHashTable *known)
{
    g_autoptr(GHashTable) by_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < crontab->jobs->len; i++) {
        struct crontab_job *job = crontab_job_at(crontab, i);
        g_autofree char *name = crontab_job_name(job, prefix);
        job->name = crontab_keep(crontab, name);
        GPtrArray *jobs = g_hash_table_lookup(by_name, job->name);
        if (!jobs)
            g_hash_table_insert(by_name, (char *)job->name, jobs = g_ptr_array_new());
        g_ptr_array_add(jobs, job);
    }

    GHashTable *now_known = twin_table_new();
    GHashTableIter iterator;
    void *name, *jobs;
    g_hash_table_iter_init(&iterator, by_name);
    while (g_hash_table_iter_next(&iterator, &name, &jobs))
        name_twins(crontab, name, jobs, known, now_known);
    return now_known;
}
