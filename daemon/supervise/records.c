#include "supervise/records.h"

#include "base/fd.h"
#include "supervise/message.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-id128.h>

/* A chunk is a whole number of pages on every machine. */
enum { CHUNK = 64, TICKET_MASK = 0xffffff, RECEIPT_TICKET_MASK = 0xffff };

/* The records in the file, or those in memory. The lowest free one is used first, so that the
 * table can shrink again. */
struct table_part {
    int fd;
    unsigned first, end, limit; /* those from first to end exist */
    unsigned lowest_free;       /* none below this is free */
};

struct records {
    struct event_bus *events;
    char *folder;
    int folder_fd;

    /* What does not exist reads as zeros, since the log may yet sign a receipt for it. */
    struct record *all;
    uint8_t *holds;
    struct table_part file, memory;

    uint32_t last_ticket;
    uint64_t last_serial;
    GQueue stamped; /* records, up to last_serial */
};

static struct records_header *header_of(const struct records *records)
{
    return (struct records_header *)(void *)records->all;
}

static bool map(struct records *records, unsigned from, unsigned to, const struct table_part *part)
{
    size_t size = (size_t)(to - from) * RECORD_SIZE;
    void *place =
        part ? mmap(records->all + from, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                    part->fd, (off_t)(from - part->first) * RECORD_SIZE)
             : mmap(records->all + from, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                    -1, 0);
    return place != MAP_FAILED;
}

/* The space is allocated first, since touching a hole on a full file system is a SIGBUS. */
static bool extend(struct records *records, struct table_part *part, unsigned count)
{
    errno = count > part->limit - part->end
                ? ENOSPC
                : posix_fallocate(part->fd, (off_t)(part->end - part->first) * RECORD_SIZE,
                                  (off_t)count * RECORD_SIZE);
    if (errno || !map(records, part->end, part->end + count, part))
        return false;
    part->end += count;
    return true;
}

static void shrink(struct records *records, struct table_part *part)
{
    unsigned end = part->end;
    while (end > part->first + CHUNK && !records->holds[end - 1])
        end--;
    end += (CHUNK - end % CHUNK) % CHUNK;
    if (end < part->end && map(records, end, part->end, NULL)) {
        part->end = end;
        part->lowest_free = MIN(part->lowest_free, end);
        if (ftruncate(part->fd, (off_t)(end - part->first) * RECORD_SIZE) < 0)
            return;
    }
}

static uint64_t new_identity(void)
{
    uint64_t identity = 0;
    if (getrandom(&identity, sizeof identity, GRND_NONBLOCK) < 0)
        identity = g_get_real_time();
    return identity >> 1 | 1;
}

static void empty_folder(const struct records *records)
{
    g_autoptr(GDir) names = g_dir_open(records->folder, 0, NULL);
    for (const char *name; names && (name = g_dir_read_name(names));)
        unlinkat(records->folder_fd, name, 0);
}

static struct records_header header_for_this_boot(void)
{
    struct records_header header = { .version = RECORD_VERSION, .record_size = RECORD_SIZE };
    sd_id128_t boot = SD_ID128_NULL;
    sd_id128_get_boot(&boot);
    memcpy(header.magic, RECORDS_MAGIC, sizeof header.magic);
    memcpy(header.boot_id, boot.bytes, sizeof header.boot_id);
    return header;
}

/* Returns how many records an earlier daemon's file has, or 0 if there is none for this boot. */
static unsigned open_earlier_file(struct records *records)
{
    struct records_header found, expected = header_for_this_boot();
    struct stat status;
    int fd = records->file.fd = openat(records->folder_fd, RECORDS_FILE, O_RDWR | O_CLOEXEC);
    bool is_usable = fd >= 0 && fstat(fd, &status) == 0 &&
                     pread(fd, &found, sizeof found, 0) == sizeof found && found.identity &&
                     memcmp(&found, &expected, offsetof(struct records_header, identity)) == 0;
    return is_usable ? MIN(status.st_size / RECORD_SIZE, RECORDS_IN_FILE) / CHUNK * CHUNK : 0;
}

/* Whoever can write to the folder can speak for a supervisor. */
static bool open_folder(struct records *records)
{
    struct stat status;
    mkdir(records->folder, 0700);
    records->folder_fd = open(records->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (records->folder_fd < 0 || fstat(records->folder_fd, &status) < 0)
        return false;
    errno = EPERM;
    return status.st_uid == geteuid() && fchmod(records->folder_fd, 0700) == 0;
}

static bool open_file(struct records *records)
{
    if (!open_folder(records))
        return false;
    unsigned count = open_earlier_file(records);
    if (count > 0 && extend(records, &records->file, count))
        return true;

    fd_close(&records->file.fd);
    empty_folder(records);
    records->file.fd =
        openat(records->folder_fd, RECORDS_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (records->file.fd < 0 || !extend(records, &records->file, CHUNK))
        return false;
    *header_of(records) = header_for_this_boot();
    header_of(records)->identity = new_identity();
    return true;
}

struct records *records_open(const char *folder, struct event_bus *events)
{
    struct records *records = g_new(struct records, 1);
    *records = (struct records){
        .events = events,
        .folder = g_strdup(folder),
        .folder_fd = -1,
        .holds = g_malloc0(RECORDS_MAX),
        .file = { .fd = -1, .limit = RECORDS_IN_FILE, .lowest_free = 1 },
        .memory = { memfd_create("tpoold-records", MFD_CLOEXEC), RECORDS_IN_FILE, RECORDS_IN_FILE,
                    RECORDS_MAX, RECORDS_IN_FILE },
        .all = MAP_FAILED,
    };
    if (records->memory.fd >= 0)
        records->all = mmap(NULL, (size_t)RECORDS_MAX * RECORD_SIZE, PROT_READ,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (records->all == MAP_FAILED) {
        int error = errno;
        records_free(records);
        errno = error;
        return NULL;
    }
    if (folder && !open_file(records)) {
        event_bus_say(events, EVENT_TROUBLE, "runs will not outlive the daemon: cannot use %s: %s",
                      folder, g_strerror(errno));
        fd_close(&records->file.fd);
        fd_close(&records->folder_fd);
    }
    return records;
}

void records_free(struct records *records)
{
    if (!records)
        return;
    if (records->all != MAP_FAILED)
        munmap(records->all, (size_t)RECORDS_MAX * RECORD_SIZE);
    fd_close(&records->file.fd);
    fd_close(&records->memory.fd);
    fd_close(&records->folder_fd);
    g_queue_clear(&records->stamped);
    g_free(records->holds);
    g_free(records->folder);
    g_free(records);
}

void records_remove(struct records *records)
{
    for (unsigned number = 1; number < records->file.end; number++)
        if (record_state(&records->all[number]) != RECORD_FREE && !records->all[number].is_stored)
            return;
    if (records->folder_fd >= 0) {
        empty_folder(records);
        rmdir(records->folder);
    }
}

uint64_t records_adopt(struct records *records, uint64_t saved_identity, uint64_t last_end,
                       void (*each)(void *context, struct record *record), void *context)
{
    records->last_serial = last_end;
    if (records->file.fd < 0)
        return 0;
    struct records_header *header = header_of(records);
    records->last_ticket = header->last_ticket;

    for (unsigned number = 1; number < records->file.end; number++) {
        struct record *record = &records->all[number];
        record_move(record, record_ticket(record), RECORD_OFFERED, RECORD_FREE);
        if (record_state(record) == RECORD_FREE)
            continue;
        if (header->identity == saved_identity && record->serial && record->serial <= last_end)
            record->is_stored = true;
        record->serial = 0;
        records->holds[number] = 1;
        each(context, record);
    }

    /* Last, since the stamps meant something only under the old identity. */
    if (header->is_incomplete)
        header->identity = new_identity();
    atomic_signal_fence(memory_order_seq_cst);
    header->is_incomplete = false;
    return header->identity;
}

static struct record *take_from(struct records *records, struct table_part *part)
{
    uint8_t *holds = records->holds;
    uint8_t *unheld = memchr(holds + part->lowest_free, 0, part->end - part->lowest_free);
    part->lowest_free = unheld ? (unsigned)(unheld - holds) : part->end;
    if (!unheld && !extend(records, part, CHUNK))
        return NULL;
    holds[part->lowest_free] = 1;
    return &records->all[part->lowest_free++];
}

static void note_incomplete(struct records *records)
{
    if (!header_of(records)->is_incomplete)
        event_bus_say(records->events, EVENT_TROUBLE,
                      "cannot add to %s/" RECORDS_FILE ": %s; runs go ahead, but those that do not "
                      "fit are lost if the daemon ends before them",
                      records->folder, g_strerror(errno));
    header_of(records)->is_incomplete = true;
}

struct record *records_take(struct records *records)
{
    bool has_file = records->file.fd >= 0;
    struct record *record = has_file ? take_from(records, &records->file) : NULL;
    if (!record && has_file)
        note_incomplete(records);
    if (!record && !(record = take_from(records, &records->memory)))
        return NULL;

    /* A receipt for the record's last use, or for one that has gone, must not fit this use. */
    uint64_t in_receipt;
    do {
        records->last_ticket = (records->last_ticket + 1) & TICKET_MASK;
        in_receipt = records->last_ticket & RECEIPT_TICKET_MASK;
    } while (in_receipt == 0 || in_receipt == record->receipt >> RECEIPT_POSITION_BITS);
    if (has_file)
        header_of(records)->last_ticket = records->last_ticket;

    record->status = record_status(records->last_ticket, RECORD_FREE);
    record->version = RECORD_VERSION;
    record->receipt = in_receipt << RECEIPT_POSITION_BITS;
    size_t start = offsetof(struct record, run);
    memset((char *)record + start, 0, sizeof *record - start);
    return record;
}

unsigned records_number(const struct records *records, const struct record *record)
{
    return record - records->all;
}

void records_release(struct records *records, struct record *record)
{
    unsigned number = records_number(records, record);
    struct table_part *part = number < RECORDS_IN_FILE ? &records->file : &records->memory;
    if (--records->holds[number] == 0)
        part->lowest_free = MIN(part->lowest_free, number);
}

uint64_t records_stamp(struct records *records, struct record *record)
{
    unsigned number = records_number(records, record);
    if (number >= RECORDS_IN_FILE)
        return 0;
    records->holds[number]++;
    g_queue_push_tail(&records->stamped, record);
    return record->serial = ++records->last_serial;
}

void records_forget(struct records *records, uint64_t serial)
{
    for (struct record *record;
         (record = g_queue_peek_head(&records->stamped)) && record->serial <= serial;) {
        record->is_stored = true;
        records_release(records, g_queue_pop_head(&records->stamped));
    }
}

bool records_have_grown(const struct records *records)
{
    return records->file.end > CHUNK || records->memory.end > RECORDS_IN_FILE + CHUNK;
}

void records_shrink(struct records *records)
{
    shrink(records, &records->file);
    shrink(records, &records->memory);
}

size_t records_fds(const struct records *records, int *fds)
{
    fds[SETUP_MEMORY] = records->memory.fd;
    fds[SETUP_FILE] = records->file.fd;
    fds[SETUP_FOLDER] = records->folder_fd;
    return records->file.fd < 0 ? SETUP_MEMORY + 1 : SETUP_FOLDER + 1;
}

/* By way of the descriptor, since the folder's own path may be too long for an address. */
int records_connect(const struct records *records, pid_t supervisor)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%d", records->folder_fd,
             supervisor);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        fd_close(&fd);
    return fd;
}

bool records_supervisor_is_alive(const struct records *records, pid_t supervisor)
{
    struct flock lock = { .l_type = F_WRLCK, .l_start = supervisor, .l_len = 1 };
    int fd = records->file.fd >= 0 ? records->file.fd : records->memory.fd;
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void records_remove_socket(const struct records *records, pid_t supervisor)
{
    char name[16];
    snprintf(name, sizeof name, "%d", supervisor);
    unlinkat(records->folder_fd, name, 0);
}
