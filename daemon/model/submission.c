#include "model/submission.h"

#include "schedule/shared.h"

#include <string.h>

struct submission *submission_new(void)
{
    return shared_new(sizeof(struct submission));
}

struct submission *submission_ref(struct submission *submission)
{
    return shared_ref(submission);
}

static void submission_clear(void *box)
{
    struct submission *submission = box;
    g_free(submission->origin);
    g_free(submission->name);
    g_strfreev(submission->after);
    g_free(submission->pool);
    g_free(submission->directory);
    g_strfreev(submission->env);
}

void submission_unref(struct submission *submission)
{
    shared_unref(submission, submission_clear);
}

uint64_t submission_parent(const char *item)
{
    return g_ascii_strtoull(item, NULL, 10);
}

/* Its commands */

struct command_list *command_list_new(void)
{
    struct command_list *list = shared_new(sizeof *list);
    list->items = g_array_new(FALSE, FALSE, sizeof(struct queued_command));
    return list;
}

struct command_list *command_list_ref(struct command_list *list)
{
    return shared_ref(list);
}

static void command_list_clear(void *memory)
{
    struct command_list *list = memory;
    g_array_unref(list->items);
    g_clear_pointer(&list->texts, g_string_chunk_free);
}

void command_list_unref(struct command_list *list)
{
    shared_unref(list, command_list_clear);
}

void command_list_add(struct command_list *list, struct queued_command command)
{
    if (!list->texts)
        list->texts = g_string_chunk_new(1024);
    command.text = g_string_chunk_insert_len(list->texts, command.text, command.size);
    g_array_append_val(list->items, command);
}

void command_list_add_argv(struct command_list *list, const struct submission *submission,
                           uint64_t id, unsigned attempt, char *const *argv)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (; *argv; argv++)
        if (!submission->is_batch || !argv[1])
            g_string_append_len(text, *argv, strlen(*argv) + 1);
    command_list_add(list, (struct queued_command){ id, attempt, text->len, text->str });
}

char **queued_command_argv(const struct queued_command *command,
                           const struct submission *submission)
{
    if (submission->is_batch)
        return g_strdupv((char **)(const char *[]){ "/bin/sh", "-c", command->text, NULL });
    GPtrArray *argv = g_ptr_array_new();
    for (size_t at = 0; at < command->size; at += strlen(command->text + at) + 1)
        g_ptr_array_add(argv, g_strdup(command->text + at));
    g_ptr_array_add(argv, NULL);
    return (char **)g_ptr_array_free(argv, FALSE);
}
