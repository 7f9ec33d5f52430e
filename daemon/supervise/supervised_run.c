#include "supervise/supervised_run.h"

#include "base/clock.h"
#include "base/fd.h"
#include "plugin/host_protocol.h"
#include "supervise/request.h"
#include "supervise/tree.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Output that comes just after the main process has exited, as through `exec > >(tee log)`, is the
 * run's: until the pipes close or have been quiet for a while. */
#define LATE_OUTPUT_QUIET (250 * USEC_MS)
#define LATE_OUTPUT_MAX (2 * USEC_SEC)

#define INTERRUPT_TIME (10 * USEC_SEC) /* systemd's own SIGKILL comes after 15 s */
#define TEARDOWN_TIME (2 * USEC_SEC)
#define FIRST_KILL_PAUSE (2 * USEC_MS)
#define LAST_KILL_PAUSE (2 * USEC_SEC)

void supervised_run_init(struct supervised_run *run, struct uplink *uplink)
{
    *run = (struct supervised_run){
        .kill_at = USEC_NEVER,
        .channel = -1,
        .go_between = -1,
        .cgroup = RUN_CGROUP_NONE,
        .shortcut = SHORTCUT_NONE,
    };
    capture_init(&run->capture, uplink);
}

static usec_t usec_later(usec_t a, usec_t b)
{
    return a > b ? a : b;
}

static bool ends_background(const struct supervised_run *run)
{
    return run->is_interrupted || run->record->kills_background;
}

static bool is_stopped(const struct supervised_run *run)
{
    return run->deadlines.level != STOP_NONE;
}

static bool awaits_result(const struct supervised_run *run)
{
    return run->state == RECORD_TAKEN && !run->result_at;
}

static void kill_tree_at(struct supervised_run *run, usec_t time)
{
    if (!run->kill_pause)
        run->kill_at = usec_earlier(run->kill_at, time);
}

static bool is_a_unit(const struct supervised_run *run)
{
    return run->request.input && is_for_systemd(run->request.header->verb);
}

static void signal_tree(const struct supervised_run *run, enum stop_level level)
{
    if (is_a_unit(run) && run->child) {
        kill(run->child, level == STOP_KILL ? UNIT_SIGNAL_KILL : UNIT_SIGNAL_STOP);
        return;
    }
    int chosen = run->request.input ? (int)run->request.header->kill_signal : 0;
    int signal = level == STOP_KILL ? SIGKILL : chosen ? chosen : SIGTERM;
    struct tree tree;
    tree_find(&tree, getpid(), 0);
    tree_signal(&tree, run->child, signal);
    tree_clear(&tree);
}

void supervised_run_dismiss_host(struct supervised_run *run)
{
    if (!run->has_host || run->is_host_spent)
        return;
    run->is_host_spent = true;
    fd_close(&run->channel);
    kill_tree_at(run, boot_time() + TEARDOWN_TIME);
}

/* Results */

static void fail_to_start(struct supervised_run *run, struct start_failure failure)
{
    char text[START_FAILURE_SIZE];
    start_failure_describe(failure, request_subject_of(&run->request, failure.step), text);
    record_set_text(run->record, RECORD_ERROR, text);
    run->record->exit_status = (int16_t)start_failure_status(failure);
    run->result_at = boot_time();
}

static void explain_host_end(struct record *record)
{
    char text[100];
    if (record->signal)
        snprintf(text, sizeof text, "the plugin died: %s", strsignal(record->signal));
    else
        snprintf(text, sizeof text, "the plugin called exit(%d)", record->exit_status);
    record_set_text(record, RECORD_ERROR, text);
    if (record->exit_status == 0)
        record->exit_status = 1;
}

static void hear_session(struct supervised_run *run)
{
    char text[START_FAILURE_SIZE] = "";
    if (run->go_between >= 0 && recv(run->go_between, text, sizeof text - 1, MSG_DONTWAIT) > 0)
        record_set_text(run->record, RECORD_ERROR, text);
    fd_close(&run->go_between);
}

static void note_usage(struct record *record, const struct run_usage *usage)
{
    record->cpu = usage->cpu;
    record->max_rss_kb = usage->peak_memory / 1024;
    record->max_processes = usage->peak_processes;
    record->read_bytes = usage->read_bytes;
    record->written_bytes = usage->written_bytes;
}

/* The main process may have got away, and exited as if all were well. */
static void note_limit(struct record *record, enum limit_met limit)
{
    if (limit != MET_NONE)
        record->limit_met = limit;
    if (is_memory_limit(limit)) {
        size_t room;
        record->ok = false;
        *record_text(record, RECORD_ERROR, &room) = '\0'; /* a guess at the cause */
    }
}

/* A host's cgroup counts all the runs that the host has had. */
static void read_cgroup(struct supervised_run *run)
{
    struct record *record = run->record;
    if (run->cgroup.own < 0 || record->is_reply)
        return;
    struct run_usage usage = run_cgroup_usage(&run->cgroup, !record->ok);
    if (!usage.peak_memory)
        usage.peak_memory = record->max_rss_kb * 1024;
    if (!run->has_host)
        note_usage(record, &usage);
    if (!run->has_host || is_memory_limit(usage.limit))
        note_limit(record, usage.limit);
}

static void note_status(struct supervised_run *run, int status)
{
    struct record *record = run->record;
    record->exit_status = (int16_t)(WIFEXITED(status) ? WEXITSTATUS(status) : -1);
    record->signal = (int16_t)(WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    record->ok = record->exit_status == 0 && !run->has_host;
    if (record->signal == SIGXCPU && run->request.header->cpu_limit)
        note_limit(record, MET_CPU_TIME);
    run->result_at = boot_time();
}

static void hear_unit(struct supervised_run *run)
{
    struct unit_report report;
    if (recv(run->go_between, &report, sizeof report, MSG_DONTWAIT) != sizeof report)
        report = (struct unit_report){
            .status = W_EXITCODE(1, 0),
            .error = UNIT_NAME " died, and the run's unit may still be running",
        };
    fd_close(&run->go_between);
    note_status(run, report.status);
    run->record->is_skipped = report.is_skipped;
    note_usage(run->record, &report.usage);
    record_set_text(run->record, RECORD_ERROR, report.error);
    note_limit(run->record, report.usage.limit);
}

static void note_exit(struct supervised_run *run, int status, const struct rusage *usage)
{
    enum { BLOCK_SIZE = 512 };
    struct record *record = run->record;
    if (record->failed_step != START_DONE) {
        fail_to_start(run, (struct start_failure){ record->failed_step, record->failed_errno });
        return;
    }
    note_status(run, status);
    usec_t earlier = run->host_cpu + (run->shortcut.memory ? run->shortcut.memory->host_cpu : 0);
    record->cpu = usec_later(usage_cpu(usage) - earlier, 0);
    record->max_rss_kb = usage->ru_maxrss;
    record->read_bytes = run->has_host ? 0 : (uint64_t)usage->ru_inblock * BLOCK_SIZE;
    record->written_bytes = run->has_host ? 0 : (uint64_t)usage->ru_oublock * BLOCK_SIZE;

    if (run->has_host)
        explain_host_end(record);
    else if (record->signal == SIGKILL && run->deadlines.level != STOP_KILL)
        record_set_text(record, RECORD_ERROR,
                        "not by a timeout or a cancel; if it was for lack of memory, "
                        "`journalctl -k` says so");
}

/* What a host leaves behind ends with it, unless a stop has given it time. */
static void lose_host(struct supervised_run *run)
{
    run->is_host_spent = true;
    fd_close(&run->channel);
    if (run->state != RECORD_TAKEN || !is_stopped(run))
        kill_tree_at(run, 0);
}

static void note_reply(struct supervised_run *run, const struct host_reply *reply)
{
    record_set_reply(run->record, reply);
    run->host_cpu += reply->cpu;
    run->result_at = usec_later(usec_earlier(reply->ended, boot_time()), 1);
    if (reply->is_spent || is_stopped(run))
        supervised_run_dismiss_host(run);
}

void supervised_run_take_reply(struct supervised_run *run)
{
    struct host_reply reply;
    if (host_reply_receive(run->channel, &reply) > 0 && awaits_result(run))
        note_reply(run, &reply);
    else
        lose_host(run);
}

void supervised_run_reap(struct supervised_run *run)
{
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG, &usage)) > 0) {
        if (pid != run->child)
            continue;
        run->child = 0;
        capture_close_write_ends(&run->capture);
        if (run->channel >= 0)
            supervised_run_take_reply(run);
        if (is_a_unit(run) && run->record->failed_step == START_DONE)
            hear_unit(run);
        hear_session(run);
        if (awaits_result(run))
            note_exit(run, status, &usage);
        if (run->has_host)
            lose_host(run);
    }
    run->has_children = pid == 0;
}

/* Starting */

static void follow_deadlines(struct supervised_run *run, usec_t now)
{
    struct record *record = run->record;
    struct deadlines *deadlines = &run->deadlines;
    deadlines->lease_term_at = record->lease_term_at;
    deadlines->lease_kill_at = record->lease_kill_at;
    deadlines_pass(deadlines, now);
    enum stop_level asked = record->asked_level;
    if (asked != STOP_NONE)
        deadlines_stop(deadlines, record->asked_reason, asked, now);
    if (deadlines->level != record->level) {
        record->kill_at = deadlines->kill_at;
        record->stopped_as = deadlines->stopped_as;
        record->level = deadlines->level;
    }
}

static bool start_child(struct supervised_run *run)
{
    if (!capture_open_pipes(&run->capture))
        return false;
    run->plan.request = &run->request;
    run->plan.record = run->record;
    run->plan.cgroup_fd = run->cgroup.own;
    run->plan.standard_fds[STDOUT_FILENO] = run->capture.write_ends[STREAM_STDOUT];
    run->plan.standard_fds[STDERR_FILENO] =
        run->capture
            .write_ends[run->request.header->traits.merges_stderr ? STREAM_STDOUT : STREAM_STDERR];
    pid_t child = spawn(&run->plan);
    run->has_children = child > 0;
    run->child = child > 0 ? child : 0;
    return child > 0;
}

static bool start_go_between(struct supervised_run *run, const struct envelope *envelope)
{
    int ends[2];
    errno = EMFILE;
    if (envelope->fd_count == 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    run->plan.program_fd = envelope->fds[REQUEST_HOST_FD];
    run->plan.channel_fd = ends[1];
    bool has_started =
        request_send(ends[0], (struct envelope){ 0 }, run->request.bytes, run->request.size) &&
        start_child(run);
    close(ends[1]);
    run->go_between = ends[0];
    if (!has_started)
        fd_close(&run->go_between);
    return has_started;
}

/* The input is a file and not a pipe, so that nobody has to wait for the task to read it. */
static bool start_command(struct supervised_run *run, const struct envelope *envelope)
{
    size_t length = run->request.header->input_length;
    int input = length ? memory_file_new("stdin", run->request.input, length) : -1;
    run->plan = (struct spawn_plan){ .standard_fds[STDIN_FILENO] = input };
    bool has_started = (!length || input >= 0) &&
                       (has_go_between(run->request.header->verb) ? start_go_between(run, envelope)
                                                                  : start_child(run));
    fd_close(&input);
    return has_started;
}

static bool pass_request(const struct supervised_run *run, int shortcut)
{
    return request_send(run->channel,
                        (struct envelope){ .fds = { shortcut }, .fd_count = shortcut >= 0 },
                        run->request.bytes, run->request.size);
}

static bool start_host(struct supervised_run *run, const struct envelope *envelope)
{
    int ends[2];
    run->has_host = true;
    errno = EMFILE;
    if (envelope->fd_count < REQUEST_FD_COUNT ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    run->channel = ends[0];
    run->plan = (struct spawn_plan){
        .standard_fds[STDIN_FILENO] = -1,
        .program_fd = envelope->fds[REQUEST_HOST_FD],
        .plugin_fd = envelope->fds[REQUEST_PLUGIN_FD],
        .channel_fd = ends[1],
    };
    int shortcut = run->request.header->verb == REQUEST_PLUGIN_RUN
                       ? shortcut_make(&run->shortcut, run->capture.uplink->fd)
                       : -1;
    bool has_started = pass_request(run, shortcut) && start_child(run);
    fd_close(&shortcut);
    close(ends[1]);
    return has_started;
}

/* A host that has died while it was idle is no fault of this run: the daemon gets the offer back
 * when this supervisor exits. */
static bool use_host(struct supervised_run *run)
{
    if (pass_request(run, -1))
        return true;
    if (errno != EPIPE && errno != ECONNRESET)
        return false;
    record_set_state(run->record, RECORD_OFFERED);
    run->state = RECORD_FREE;
    lose_host(run);
    return true;
}

static bool make_cgroup(struct supervised_run *run)
{
    const struct request_header *header = run->request.header;
    return !header->traits.has_cgroup || run->has_host ||
           run_cgroup_make(&run->cgroup, run->request.strings[REQUEST_POOL_CGROUP], header->run,
                           header->attempt, &header->traits.cgroup_limits);
}

/* Sets errno if it returns a step. */
static enum start_step start(struct supervised_run *run, const struct envelope *envelope)
{
    if (!request_take(&run->request, envelope))
        return START_RESOURCES;
    if (!make_cgroup(run))
        return START_CGROUP;
    char **strings = run->request.strings;
    enum request_verb verb = run->request.header->verb;
    bool is_ready = verb == REQUEST_COMMAND || has_go_between(verb) ? start_command(run, envelope)
                    : run->has_host                                 ? use_host(run)
                                                                    : start_host(run, envelope);
    if (is_ready && run->state == RECORD_TAKEN)
        capture_begin(&run->capture, run->record, strings[REQUEST_OUTPUT_PATH],
                      strings[REQUEST_PREFACE]);
    return is_ready ? START_DONE : START_RESOURCES;
}

static void begin(struct supervised_run *run, struct record *record)
{
    run->state = RECORD_TAKEN;
    run->record = record;
    run->deadlines = record_deadlines(record);
    run->result_at = run->hold_reached_at = 0;
    run->is_terminated = false;
    run->kill_at = USEC_NEVER;
    run->kill_pause = 0;
    request_clear(&run->request);
    capture_begin(&run->capture, record, "", "");
}

void supervised_run_start(struct supervised_run *run, struct record *record,
                          const struct envelope *envelope)
{
    if (!supervised_run_is_idle(run) || run->is_host_spent ||
        !record_move(record, envelope->message.position, RECORD_OFFERED, RECORD_TAKEN))
        return;
    begin(run, record);
    usec_t now = boot_time();
    follow_deadlines(run, now);
    enum start_step failed_step = is_stopped(run) ? START_DONE : start(run, envelope);
    if (failed_step != START_DONE)
        fail_to_start(run, (struct start_failure){ failed_step, errno });
    else if (is_stopped(run))
        run->result_at = now;
    if (run->result_at) {
        capture_close_write_ends(&run->capture);
        /* The daemon would take this supervisor for one with a host. */
        run->has_host |= envelope->fd_count >= REQUEST_FD_COUNT;
        supervised_run_dismiss_host(run);
    }
}

/* A reply that a stalled daemon has not read counts, though the run's deadline may be past by now.
 * If the host has died, its reaping ends the run. */
void supervised_run_take_over(struct supervised_run *run, struct record *records, usec_t wakes_at)
{
    struct envelope start;
    struct record *record =
        run->is_host_spent ? NULL : shortcut_take_over(&run->shortcut, records, wakes_at, &start);
    if (!record)
        return;
    begin(run, record);
    if (!request_take(&run->request, &start)) {
        fail_to_start(run, (struct start_failure){ START_RESOURCES, errno });
        lose_host(run);
        return;
    }
    capture_begin(&run->capture, record, run->request.strings[REQUEST_OUTPUT_PATH], "");

    struct host_reply reply;
    while (!run->result_at && shortcut_receive(&run->shortcut, &reply) == MESSAGE_ARRIVED)
        if (reply.sequence == run->request.header->sequence)
            note_reply(run, &reply);
    if (!run->result_at)
        pass_request(run, -1);
}

/* Ending */

static void set_state(struct supervised_run *run, enum record_state state)
{
    if (state == RECORD_DONE)
        capture_finish(&run->capture);
    if (state == RECORD_DONE && !run->has_host)
        run_cgroup_remove(&run->cgroup);
    run->state = state;
    record_set_state(run->record, state);
    run->capture.uplink->has_news = true;
}

static void end(struct supervised_run *run, usec_t now)
{
    struct record *record = run->record;
    capture_drain(&run->capture);
    read_cgroup(run);
    record->printed = capture_printed(&run->capture);
    record->ended = is_stopped(run) ? now : run->result_at;
    if (is_stopped(run) && run->deadlines.stopped_as == RESULT_LOST && !record->ok &&
        now >= run->deadlines.lease_term_at)
        record_set_text(record, RECORD_ERROR, "it was stopped because its lease ran out");

    bool has_background = !run->has_host && (run->has_children || capture_has_pipes(&run->capture));
    set_state(run, has_background ? RECORD_ENDED : RECORD_DONE);
}

static usec_t pass_on_stop(struct supervised_run *run, usec_t now)
{
    follow_deadlines(run, now);
    if (run->deadlines.level == STOP_KILL)
        kill_tree_at(run, now);
    else if (run->deadlines.level == STOP_TERM && !run->is_terminated)
        signal_tree(run, STOP_TERM);
    run->is_terminated = is_stopped(run);
    return deadlines_next(&run->deadlines);
}

static usec_t advance_taken(struct supervised_run *run, usec_t now)
{
    bool awaits_tree = is_stopped(run) || (run->has_host && !run->record->is_reply);
    if (!run->result_at || (awaits_tree && run->has_children))
        return pass_on_stop(run, now);

    if (!is_stopped(run) && !run->has_host) {
        capture_drain(&run->capture);
        usec_t quiet_at = usec_later(run->capture.last_heard, run->result_at) + LATE_OUTPUT_QUIET;
        usec_t end_at = usec_earlier(quiet_at, run->result_at + LATE_OUTPUT_MAX);
        if (capture_has_pipes(&run->capture) && now < end_at && !ends_background(run))
            return end_at;
    }
    end(run, now);
    return USEC_NEVER;
}

static void advance_background(struct supervised_run *run, usec_t now)
{
    if (ends_background(run)) {
        kill_tree_at(run, now);
        if (!run->has_children) {
            capture_drain(&run->capture);
            capture_close_pipes(&run->capture);
        }
    }
    if (!run->has_children && !capture_has_pipes(&run->capture))
        set_state(run, RECORD_DONE);
}

/* A process may start in a group of its own while the tree is being killed. */
static usec_t keep_killing(struct supervised_run *run, usec_t now)
{
    if (!run->has_children)
        return USEC_NEVER;
    if (now >= run->kill_at) {
        signal_tree(run, STOP_KILL);
        run->kill_pause = usec_earlier(2 * run->kill_pause + FIRST_KILL_PAUSE, LAST_KILL_PAUSE);
        run->kill_at = now + run->kill_pause;
    }
    return run->kill_at;
}

/* A client that has stopped reading holds the run up only for a moment. */
static usec_t follow_hold(struct supervised_run *run, usec_t now)
{
    bool may_hold = awaits_result(run) && !is_stopped(run);
    run->read_limit = may_hold ? run->record->hold_position : OUTPUT_POSITION_NONE;
    if (capture_printed(&run->capture) < run->read_limit)
        return USEC_NEVER;
    if (!run->hold_reached_at || run->hold_reached != run->read_limit) {
        run->hold_reached = run->read_limit;
        run->hold_reached_at = now;
    }
    usec_t lapses_at =
        usec_later(run->hold_reached_at, run->record->hold_renewed) + OUTPUT_HOLD_TIME;
    if (now < lapses_at)
        return lapses_at;
    run->read_limit = OUTPUT_POSITION_NONE;
    return USEC_NEVER;
}

void supervised_run_interrupt(struct supervised_run *run)
{
    usec_t now = boot_time();
    run->is_interrupted = true;
    if (awaits_result(run)) {
        deadlines_stop(&run->deadlines, RESULT_INTERRUPTED, STOP_TERM, now);
        run->deadlines.kill_at = usec_earlier(run->deadlines.kill_at, now + INTERRUPT_TIME);
        follow_deadlines(run, now);
    }
}

usec_t supervised_run_advance(struct supervised_run *run, usec_t now)
{
    usec_t next = run->state == RECORD_TAKEN ? advance_taken(run, now) : USEC_NEVER;
    if (run->state == RECORD_ENDED)
        advance_background(run, now);
    next = usec_earlier(next, follow_hold(run, now));
    return usec_earlier(next, keep_killing(run, now));
}
