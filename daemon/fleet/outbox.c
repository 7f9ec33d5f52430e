#include "fleet/outbox.h"

#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

/* Consumes empty. */
static json_t *part_of(const json_t *saved, const char *name, json_t *empty)
{
    json_t *part = json_object_get(saved, name);
    if (!part || json_typeof(part) != json_typeof(empty))
        return empty;
    json_decref(empty);
    return json_incref(part);
}

void outbox_load(struct outbox *outbox, const char *state_dir)
{
    char *path = g_build_filename(state_dir, "fleet-outbox", NULL);
    json_t *saved = json_load_file(path, 0, NULL);
    int64_t key = json_integer_value(json_object_get(saved, "key"));
    *outbox = (struct outbox){
        .key = key > 0 ? key : (int64_t)((uint64_t)g_random_int() << 30 ^ g_random_int()) + 1,
        .releases = part_of(saved, "releases", json_array()),
        .ends = part_of(saved, "ends", json_array()),
        .pauses = part_of(saved, "pauses", json_object()),
        .path = path,
        .saved = saved ? json_dumps(saved, JSON_COMPACT) : NULL,
    };
    json_decref(saved);
}

void outbox_clear(struct outbox *outbox)
{
    json_decref(outbox->releases);
    json_decref(outbox->ends);
    json_decref(outbox->pauses);
    g_free(outbox->path);
    free(outbox->saved);
}

bool outbox_is_empty(const struct outbox *outbox)
{
    return !json_array_size(outbox->releases) && !json_array_size(outbox->ends) &&
           !json_object_size(outbox->pauses);
}

void outbox_save(struct outbox *outbox)
{
    json_t *whole = json_pack("{sI sO sO sO}", "key", (json_int_t)outbox->key, "releases",
                              outbox->releases, "ends", outbox->ends, "pauses", outbox->pauses);
    char *text = outbox_is_empty(outbox) ? NULL : json_dumps(whole, JSON_COMPACT);
    json_decref(whole);
    if (text && g_strcmp0(text, outbox->saved) != 0)
        g_file_set_contents_full(outbox->path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
    else if (!text && outbox->saved)
        unlink(outbox->path);
    free(outbox->saved);
    outbox->saved = text;
}

json_t *give_back_json(uint64_t run, int64_t request)
{
    return json_pack("{so* sI}", "id", run ? json_integer((json_int_t)run) : NULL, "request",
                     (json_int_t)request);
}

void outbox_drop(json_t **items, size_t count)
{
    json_t *rest = json_array();
    for (size_t i = count; i < json_array_size(*items); i++)
        json_array_append(rest, json_array_get(*items, i));
    json_decref(*items);
    *items = rest;
}
