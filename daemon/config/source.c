/* From paths to clean text. */
#include "base/text.h"
#include "config/bounds.h"
#include "config/loader.h"
#include "config/paths.h"
#include "config/trust.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void refuse(struct loader *loader, unsigned file, unsigned line, const char *reason)
{
    findings_error(&loader->findings, (struct position){ file, line }, "%s", reason);
    loader->is_partial = true;
}

static void refuse_unreadable(struct loader *loader, unsigned file)
{
    g_autofree char *reason = g_strconcat("cannot be read: ", g_strerror(errno), NULL);
    refuse(loader, file, 0, reason);
}

static bool fits(struct loader *loader, unsigned file, uint64_t length)
{
    if (length <= CONFIG_MB_MAX * MEGABYTE - loader->bytes_read) {
        loader->bytes_read += length;
        return true;
    }
    refuse(loader, file, 0,
           "takes the config past the limit of " G_STRINGIFY(
               CONFIG_MB_MAX) " MB; "
                              "move long commands to scripts");
    loader->is_abandoned = true;
    return false;
}

/* In place. Takes text, which has room for a NUL after length. */
static char *clean(struct loader *loader, unsigned file, char *text, size_t length)
{
    text[length] = '\0';
    const char *next = text + (g_str_has_prefix(text, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
    char *out = text;
    for (;; next++) {
        size_t run = strcspn(next, "\r");
        if (out != next)
            memmove(out, next, run);
        out += run;
        next += run;
        if (next == text + length) {
            *out = '\0';
            return text;
        }
        if (*next == '\0' || next[1] != '\n')
            break;
    }

    unsigned line = 1;
    for (const char *character = text; character < out; character++)
        line += *character == '\n';
    refuse(loader, file, line,
           *next ? "has a carriage return that ends no line; save the file with LF or CRLF endings"
                 : "has a NUL byte; save the file as UTF-8 text, not UTF-16");
    g_free(text);
    return NULL;
}

char *source_copy(struct loader *loader, unsigned file, const char *bytes, size_t length)
{
    if (!fits(loader, file, length))
        return NULL;
    char *text = g_malloc(length + 1);
    if (length)
        memcpy(text, bytes, length);
    return clean(loader, file, text, length);
}

static char *read_stream(struct loader *loader, unsigned file, FILE *stream)
{
    struct stat status;
    if (fstat(fileno(stream), &status) < 0 || !S_ISREG(status.st_mode)) {
        refuse(loader, file, 0, "is not a regular file");
        return NULL;
    }
    if (!fits(loader, file, status.st_size))
        return NULL;

    if (status.st_size == 0)
        findings_warning(&loader->findings, (struct position){ file, 1 },
                         "the file is empty; if that is meant, put a # comment in it");

    g_autofree char *text = g_malloc(status.st_size + 1);
    size_t length = fread(text, 1, status.st_size + 1, stream);
    if (ferror(stream))
        refuse_unreadable(loader, file);
    else if (length != (size_t)status.st_size)
        refuse(loader, file, 0, "changed while it was being read; try again");
    else
        return clean(loader, file, g_steal_pointer(&text), length);
    return NULL;
}

static int open_source(const char *path, bool needs_trust, char **distrust)
{
    /* Without O_NONBLOCK, a FIFO would hang the load before it could be refused. */
    return needs_trust ? trusted_open(path, NULL, distrust)
                       : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

char *source_read(struct loader *loader, unsigned file, const char *path, bool needs_trust)
{
    g_autofree char *distrust = NULL;
    int fd = open_source(path, needs_trust, &distrust);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    if (distrust) {
        refuse(loader, file, 0, distrust);
        return NULL;
    }
    if (!stream) {
        refuse_unreadable(loader, file);
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    char *text = read_stream(loader, file, stream);
    fclose(stream);
    return text;
}

static bool is_meant_to_be_ignored(const char *name)
{
    static const char *const patterns[] = {
        ".*",         "*~",    "#*#",      "README*", "*.bak",  "*.old",     "*.orig", "*.save",
        "*.disabled", "*.off", "*.dpkg-*", "*.ucf-*", "*.rpm*", "*.example", "*.so",   "*.env",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

static void take_entry(struct loader *loader, const char *folder, const struct dirent *entry,
                       GPtrArray *paths)
{
    g_autofree char *path = g_build_filename(folder, entry->d_name, NULL);
    if (is_drop_in_name(entry->d_name))
        g_ptr_array_add(paths, g_steal_pointer(&path));
    else if (!is_meant_to_be_ignored(entry->d_name) && !g_file_test(path, G_FILE_TEST_IS_DIR))
        findings_warning(&loader->findings,
                         (struct position){ findings_add_file(&loader->findings, path), 0 },
                         "it is ignored, as its name does not end with .conf; rename it, "
                         "with .disabled if that is meant");
}

static void list_folder(struct loader *loader, const char *folder, GPtrArray *paths)
{
    struct stat status;
    if (stat(folder, &status) == 0 ? !S_ISDIR(status.st_mode) : errno == ENOENT || errno == ENOTDIR)
        return;
    unsigned file = findings_add_file(&loader->findings, folder);
    g_autofree char *distrust = NULL;
    int fd = open_source(folder, !loader->options->runs_nothing, &distrust);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    for (struct dirent *entry; stream && (errno = 0, entry = readdir(stream));)
        take_entry(loader, folder, entry, paths);

    if (distrust)
        refuse(loader, file, 0, distrust);
    else if (errno)
        refuse_unreadable(loader, file);
    if (stream)
        closedir(stream);
    else if (fd >= 0)
        close(fd);
}

GPtrArray *source_list_drop_ins(struct loader *loader, const char *config_path, const char *also)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *folder = drop_in_dir(config_path);
    list_folder(loader, folder, paths);

    bool is_listed = !also || is_same_file(also, config_path);
    for (unsigned i = 0; !is_listed && i < paths->len; i++)
        is_listed = is_same_file(also, paths->pdata[i]);
    if (!is_listed) {
        g_autofree char *name = g_path_get_basename(also);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_ptr_array_add(paths, g_strdup(is_same_file(path, also) ? path : also));
    }
    g_ptr_array_sort(paths, compare_strings);
    return paths;
}
