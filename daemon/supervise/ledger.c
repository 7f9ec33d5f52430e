/* The file is written with pwrite() and not through a mapping, where a full disk is a SIGBUS.
 * It needs no sync: no process outlives a crash of the machine. */
#include "supervise/ledger.h"

#include "base/fd.h"
#include "supervise/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

enum { LAYOUT = 1, PREALLOCATED_ENTRIES = 1024 };

struct ledger {
    char *path;
    int fd;
    uint64_t epoch;
    GArray *inherited; /* struct ledger_entry: those still running at start-up, by place */

    pthread_mutex_t lock; /* guards the two below */
    GArray *free_places;  /* uint32_t */
    uint32_t place_count;
};

/* Process ids hold within one boot and one PID namespace. */
static uint64_t current_epoch(void)
{
    g_autofree char *boot = NULL;
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, NULL, NULL);
    g_autofree char *space = g_file_read_link("/proc/self/ns/pid", NULL);
    return ((uint64_t)g_str_hash(boot ? boot : "") << 32 | g_str_hash(space ? space : "")) + LAYOUT;
}

bool ledger_entry_is_running(const struct ledger_entry *entry)
{
    enum { STATE_FIELD = 0, THREADS_FIELD = 17, START_FIELD = 19 };

    g_autofree char *path = g_strdup_printf("/proc/%d/stat", entry->pid);
    g_autofree char *stat = NULL;
    if (!g_file_get_contents(path, &stat, NULL, NULL))
        return false;

    /* The fields follow the program's name, which may hold anything. */
    const char *name_end = g_strrstr(stat, ") ");
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end + 2 : "", " ", 0);
    if (g_strv_length(fields) <= START_FIELD)
        return false;

    bool has_ended = strchr("ZX", fields[STATE_FIELD][0]) &&
                     g_ascii_strtoll(fields[THREADS_FIELD], NULL, 10) <= 1;
    usec_t born = g_ascii_strtoll(fields[START_FIELD], NULL, 10) * USEC_SEC / sysconf(_SC_CLK_TCK);
    return !has_ended && born <= entry->signed_at;
}

static void read_entries(struct ledger *ledger)
{
    struct ledger_entry entry;
    for (uint32_t place = 0;
         pread(ledger->fd, &entry, sizeof entry, (off_t)place * sizeof entry) == sizeof entry;
         place++) {
        if (entry.epoch != ledger->epoch || !ledger_entry_is_running(&entry))
            continue;
        entry.task[sizeof entry.task - 1] = '\0';
        entry.place = place;
        g_array_append_val(ledger->inherited, entry);

        for (; ledger->place_count < place; ledger->place_count++)
            g_array_append_val(ledger->free_places, ledger->place_count);
        ledger->place_count++;
    }
}

struct ledger *ledger_new(const char *state_dir)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    pthread_mutex_init(&ledger->lock, NULL);
    ledger->epoch = current_epoch();
    ledger->inherited = g_array_new(false, false, sizeof(struct ledger_entry));
    ledger->free_places = g_array_new(false, false, sizeof(uint32_t));
    ledger->path = g_build_filename(state_dir, "processes", NULL);
    ledger->fd = -1;
    return ledger;
}

char *ledger_load(struct ledger *ledger)
{
    if (ledger->fd >= 0)
        return NULL;
    ledger->fd = open(ledger->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    int failure = errno;
    if (ledger->fd >= 0) {
        read_entries(ledger);
        failure =
            posix_fallocate(ledger->fd, 0, PREALLOCATED_ENTRIES * sizeof(struct ledger_entry));
    }
    if (!failure)
        return NULL;
    return g_strdup_printf("cannot write %s: %s; if tpoold crashes, a task that is still running "
                           "may be started a second time",
                           ledger->path, g_strerror(failure));
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    fd_close(&ledger->fd);
    g_array_unref(ledger->inherited);
    g_array_unref(ledger->free_places);
    pthread_mutex_destroy(&ledger->lock);
    g_free(ledger->path);
    g_free(ledger);
}

void ledger_reserve(struct ledger *ledger, struct ledger_entry *entry, const struct job *job)
{
    *entry = (struct ledger_entry){
        .epoch = ledger->epoch,
        .run = job->spec->id,
        .started = g_get_real_time(),
    };
    g_strlcpy(entry->task, job->task->name, sizeof entry->task);

    pthread_mutex_lock(&ledger->lock);
    GArray *places = ledger->free_places;
    if (places->len > 0) {
        entry->place = g_array_index(places, uint32_t, places->len - 1);
        g_array_set_size(places, places->len - 1);
    } else {
        entry->place = ledger->place_count++;
    }
    pthread_mutex_unlock(&ledger->lock);
}

void ledger_sign(const struct ledger *ledger, struct ledger_entry *entry, pid_t pid)
{
    entry->signed_at = boot_time();
    entry->pid = pid;

    /* A run goes ahead even if the disk has failed. */
    if (pwrite(ledger->fd, entry, sizeof *entry, (off_t)entry->place * sizeof *entry) < 0)
        return;
}

void ledger_release(struct ledger *ledger, const struct ledger_entry *entry)
{
    pthread_mutex_lock(&ledger->lock);
    g_array_append_vals(ledger->free_places, &entry->place, 1);
    pthread_mutex_unlock(&ledger->lock);
}

static void clear_survivor(void *survivor)
{
    g_free(((struct survivor *)survivor)->task);
}

GArray *ledger_survivors(const struct ledger *ledger)
{
    GArray *survivors = g_array_new(false, false, sizeof(struct survivor));
    g_array_set_clear_func(survivors, clear_survivor);
    for (guint i = 0; i < ledger->inherited->len; i++) {
        const struct ledger_entry *entry =
            &g_array_index(ledger->inherited, struct ledger_entry, i);
        struct survivor survivor = {
            .run = entry->run,
            .task = g_strdup(entry->task),
            .started = entry->started,
            .pid = entry->pid,
            .identity = entry->signed_at,
        };
        g_array_append_val(survivors, survivor);
    }
    return survivors;
}

const struct ledger_entry *ledger_find(const struct ledger *ledger, const struct survivor *survivor)
{
    for (guint i = 0; i < ledger->inherited->len; i++) {
        const struct ledger_entry *entry =
            &g_array_index(ledger->inherited, struct ledger_entry, i);
        if (entry->pid == survivor->pid && (uint64_t)entry->signed_at == survivor->identity)
            return entry;
    }
    return NULL;
}
