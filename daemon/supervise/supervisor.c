#include "supervise/supervisor.h"

#include "base/clock.h"
#include "base/fd.h"
#include "supervise/supervised_run.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

struct supervisor_process {
    const struct supervisor_setup *setup;
    int connection; /* open until the exit, which a daemon that has shut its side waits for */
    struct uplink uplink;
    struct sockaddr_un address;
    int listener;
    int timer; /* poll()'s own timeout would stand still in a suspend */
    usec_t timer_at;
    bool is_retiring; /* it takes no further run */
    struct supervised_run run;
};

/* A run goes ahead without this too: the next daemon then reads only the record. */
static void listen_for_next_daemon(struct supervisor_process *self)
{
    self->address.sun_family = AF_UNIX;
    snprintf(self->address.sun_path, sizeof self->address.sun_path, "%d", getpid());
    unlink(self->address.sun_path);
    self->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(self->listener, (struct sockaddr *)&self->address, sizeof self->address) < 0 ||
        listen(self->listener, 8) < 0)
        fd_close(&self->listener);
}

static void accept_daemon(struct supervisor_process *self)
{
    int fd = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    close(self->connection);
    self->connection = self->uplink.fd = fd;
    self->uplink.has_news = true;
    self->is_retiring = true;
}

static void hear_daemon(struct supervisor_process *self)
{
    struct envelope envelope;
    enum message_arrival arrival = message_receive(self->uplink.fd, self->setup->buffer, &envelope);
    if (arrival == MESSAGE_HUNG_UP) {
        self->uplink.fd = -1;
        self->is_retiring = true;
    } else if (arrival == MESSAGE_ARRIVED && envelope.message.kind == MESSAGE_START &&
               !self->is_retiring && (uint32_t)envelope.message.number < RECORDS_MAX) {
        supervised_run_start(&self->run, &self->setup->records[envelope.message.number], &envelope);
    }
    envelope_close(&envelope);
}

/* SIGTERM comes when systemd stops the supervisors' scope. It is read before SIGCHLD. */
static void take_signals(struct supervisor_process *self)
{
    struct signalfd_siginfo signals[3];
    ssize_t size = read(self->setup->signal_fd, signals, sizeof signals);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *signals; i++)
        if (signals[i].ssi_signo == SIGTERM)
            supervised_run_interrupt(&self->run);
        else if (signals[i].ssi_signo == SIGCHLD)
            supervised_run_reap(&self->run);
}

static void tell_news(struct supervisor_process *self)
{
    struct capture *capture = &self->run.capture;
    if (capture->tell_at && boot_time() >= capture->tell_at) {
        capture->tell_at = 0;
        self->uplink.has_news = true;
    }
    if (self->uplink.fd < 0 || !capture_send_unsent(capture) || !self->uplink.has_news)
        return;
    struct envelope envelope = { .message = {
                                     .kind = MESSAGE_STATE,
                                     .flags = self->is_retiring ? 0 : MESSAGE_IS_REUSABLE,
                                     .number = self->run.state,
                                     .position = capture_printed(capture),
                                 } };
    self->uplink.has_news = !message_send(self->uplink.fd, &envelope);
}

/* A timer that is set too early is left so: most deadlines never come. */
static void wake_by(struct supervisor_process *self, usec_t time)
{
    if (time >= self->timer_at)
        return;
    self->timer_at = time;
    struct itimerspec when = { .it_value = timespec_of(time > 0 ? time : 1) };
    timerfd_settime(self->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void await_event(struct supervisor_process *self)
{
    enum { SIGNALS, CHANNEL, DAEMON, LISTENER, TIMER, PIPES, COUNT = PIPES + STREAM_COUNT };
    struct supervised_run *run = &self->run;
    usec_t pause = capture_pause(&run->capture);
    bool is_paused = pause && boot_time() < pause;
    if (run->capture.tell_at)
        wake_by(self, run->capture.tell_at);
    if (is_paused)
        wake_by(self, pause);
    bool has_room = !is_paused && capture_printed(&run->capture) < run->read_limit;
    bool has_to_send = self->uplink.has_news || run->capture.unsent;
    struct pollfd polled[COUNT] = {
        [SIGNALS] = { self->setup->signal_fd, POLLIN, 0 },
        [CHANNEL] = { run->channel, POLLIN, 0 },
        [DAEMON] = { self->uplink.fd, has_to_send ? POLLIN | POLLOUT : POLLIN, 0 },
        [LISTENER] = { self->listener, POLLIN, 0 },
        [TIMER] = { self->timer_at == USEC_NEVER ? -1 : self->timer, POLLIN, 0 },
        { has_room ? run->capture.pipes[STREAM_STDOUT] : -1, POLLIN, 0 },
        { has_room ? run->capture.pipes[STREAM_STDERR] : -1, POLLIN, 0 },
    };
    if (poll(polled, COUNT, -1) <= 0)
        return;

    /* Between runs only what is there already is stray: the next may begin at any moment. */
    int waiting[STREAM_COUNT] = { 0 };
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (polled[PIPES + stream].revents && supervised_run_is_idle(run))
            ioctl(polled[PIPES + stream].fd, FIONREAD, &waiting[stream]);
    supervised_run_take_over(run, self->setup->records, self->timer_at);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        uint64_t printed = capture_printed(&run->capture);
        if (polled[PIPES + stream].revents && printed < run->read_limit)
            capture_read(&run->capture, stream,
                         waiting[stream] ? (uint64_t)waiting[stream] : run->read_limit - printed);
    }
    if (polled[CHANNEL].revents)
        supervised_run_take_reply(run);
    if (polled[SIGNALS].revents)
        take_signals(self);
    if (polled[DAEMON].revents & ~POLLOUT)
        hear_daemon(self);
    if (polled[LISTENER].revents)
        accept_daemon(self);
    if (polled[TIMER].revents)
        self->timer_at = USEC_NEVER;
}

/* The daemon learns from the record whatever could not be sent. */
static void serve(struct supervisor_process *self)
{
    struct supervised_run *run = &self->run;
    for (;;) {
        supervised_run_take_over(run, self->setup->records, self->timer_at);
        usec_t next = supervised_run_advance(run, boot_time());
        self->is_retiring |= run->is_host_spent || run->is_interrupted;
        tell_news(self);

        bool is_over = self->is_retiring && supervised_run_is_idle(run);
        if (is_over && !run->has_children)
            return;
        if (is_over && !run->is_host_spent) {
            supervised_run_dismiss_host(run);
        } else {
            wake_by(self, next);
            await_event(self);
        }
    }
}

void supervisor_serve(const struct supervisor_setup *setup, int daemon)
{
    struct supervisor_process self = {
        .setup = setup,
        .connection = daemon,
        .uplink = { .fd = daemon, .buffer = setup->buffer },
        .listener = -1,
        .timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC),
        .timer_at = USEC_NEVER,
    };
    struct envelope greeting = { .message = { .kind = MESSAGE_READY, .number = getpid() } };
    if (self.timer < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0) {
        greeting.message = (struct message){ .kind = MESSAGE_REFUSED, .number = errno };
        message_send(daemon, &greeting);
        return;
    }
    fcntl(setup->lock_fd, F_SETLK,
          &(struct flock){ .l_type = F_WRLCK, .l_start = getpid(), .l_len = 1 });
    if (setup->has_folder)
        listen_for_next_daemon(&self);
    supervised_run_init(&self.run, &self.uplink);

    if (message_send(daemon, &greeting))
        serve(&self);
    request_clear(&self.run.request);
    run_cgroup_remove(&self.run.cgroup);
    if (self.listener >= 0)
        unlink(self.address.sun_path);
}
