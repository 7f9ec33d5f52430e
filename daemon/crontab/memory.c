#include "crontab/memory.h"

#include "crontab/names.h"

#define ERRORS_GROUP "errors"

void memory_open(struct crontab_memory *memory, const char *state_dir)
{
    *memory = (struct crontab_memory){
        .path = state_dir ? g_build_filename(state_dir, "crontabs", NULL) : NULL,
        .file = g_key_file_new(),
    };
    if (memory->path)
        g_key_file_load_from_file(memory->file, memory->path, G_KEY_FILE_NONE, NULL);
}

void memory_save(struct crontab_memory *memory)
{
    if (memory->path && memory->has_changed)
        memory->has_changed = !g_key_file_save_to_file(memory->file, memory->path, NULL);
}

void memory_close(struct crontab_memory *memory)
{
    g_free(memory->path);
    g_key_file_unref(memory->file);
}

static char *twins_group(const char *prefix)
{
    return g_strconcat("twins of ", prefix, "*", NULL);
}

GHashTable *memory_twins(const struct crontab_memory *memory, const char *prefix)
{
    GHashTable *twins = twin_table_new();
    g_autofree char *group = twins_group(prefix);
    if (!g_key_file_has_group(memory->file, group))
        return twins;
    g_auto(GStrv) names = g_key_file_get_keys(memory->file, group, NULL, NULL);
    for (char **name = names; *name; name++)
        g_hash_table_insert(twins, g_strdup(*name),
                            g_key_file_get_string_list(memory->file, group, *name, NULL, NULL));
    return twins;
}

void memory_set_twins(struct crontab_memory *memory, const char *prefix, GHashTable *twins)
{
    g_autofree char *group = twins_group(prefix);
    memory->has_changed |= g_key_file_remove_group(memory->file, group, NULL);
    GHashTableIter iterator;
    void *name, *times;
    g_hash_table_iter_init(&iterator, twins);
    while (g_hash_table_iter_next(&iterator, &name, &times)) {
        g_key_file_set_string_list(memory->file, group, name, times, g_strv_length(times));
        memory->has_changed = true;
    }
}

bool memory_set_errors(struct crontab_memory *memory, const char *prefix, const char *errors)
{
    g_autofree char *key = g_strconcat(prefix, "*", NULL);
    g_autofree char *before = g_key_file_get_value(memory->file, ERRORS_GROUP, key, NULL);
    g_autofree char *digest =
        errors ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, errors, -1) : NULL;
    if (g_strcmp0(before, digest) == 0)
        return false;
    if (digest)
        g_key_file_set_value(memory->file, ERRORS_GROUP, key, digest);
    else
        g_key_file_remove_key(memory->file, ERRORS_GROUP, key, NULL);
    memory->has_changed = true;
    return true;
}
