/* Stands in for a run that is a unit of systemd's: a sandbox, or a service that exists already.
 * A supervisor starts it and sends it the request. It has systemd's own tools start the unit, since
 * only they read every property. It stays until the unit has ended, stops or kills it when asked,
 * and reports on its channel. A sandbox opens this process's standard streams as its own. */
#include "base/fd.h"
#include "base/text.h"
#include "plugin/host_protocol.h"
#include "supervise/request.h"
#include "systemd/manager.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#define SYSTEMD_RUN "/usr/bin/systemd-run"
#define SYSTEMCTL "/bin/systemctl"

/* A unit that systemd unloads as it ends may send no last signal. */
enum { LOOK_INTERVAL_MS = 1000 };

/* How a service stands, and how it last ended. */

struct unit_state {
    bool is_loaded;
    bool is_busy; /* it has a job, or is starting, running or stopping */
    bool has_failed;
    char result[32]; /* "success", "exit-code", "oom-kill" and so on */
    int main_code;   /* CLD_EXITED and its kin; 0 if its command has not ended */
    int main_status;
    int meets_conditions;
    uint64_t conditions_tried_at;                              /* 0 if not since it was loaded */
    uint64_t cpu_nsec, peak_memory, read_bytes, written_bytes; /* 0 if not known */
};

static bool read_number(sd_bus_message *reply, const char *name, struct unit_state *state)
{
    uint64_t *amount = g_str_equal(name, "CPUUsageNSec") ? &state->cpu_nsec
                       : g_str_equal(name, "MemoryPeak") ? &state->peak_memory
                       : g_str_equal(name, "ConditionTimestampMonotonic")
                           ? &state->conditions_tried_at
                       : g_str_equal(name, "IOReadBytes")  ? &state->read_bytes
                       : g_str_equal(name, "IOWriteBytes") ? &state->written_bytes
                                                           : NULL;
    if (!amount || sd_bus_message_read(reply, "v", "t", amount) <= 0)
        return false;
    if (*amount == UINT64_MAX)
        *amount = 0;
    return true;
}

static bool read_text(sd_bus_message *reply, const char *name, struct unit_state *state)
{
    const char *text;
    if (!g_strv_contains(STRING_LIST("LoadState", "SubState", "Result"), name) ||
        sd_bus_message_read(reply, "v", "s", &text) <= 0)
        return false;
    if (g_str_equal(name, "LoadState")) {
        state->is_loaded = g_str_equal(text, "loaded");
    } else if (g_str_equal(name, "SubState")) {
        state->has_failed = g_str_equal(text, "failed");
        state->is_busy |= !g_strv_contains(STRING_LIST("dead", "exited", "failed"), text);
    } else {
        g_strlcpy(state->result, text, sizeof state->result);
    }
    return true;
}

static int read_property(sd_bus_message *reply, struct unit_state *state)
{
    const char *name;
    int r = sd_bus_message_read(reply, "s", &name);
    if (r < 0 || read_number(reply, name, state) || read_text(reply, name, state))
        return r;
    if (g_str_equal(name, "ExecMainCode"))
        return sd_bus_message_read(reply, "v", "i", &state->main_code);
    if (g_str_equal(name, "ExecMainStatus"))
        return sd_bus_message_read(reply, "v", "i", &state->main_status);
    if (g_str_equal(name, "ConditionResult"))
        return sd_bus_message_read(reply, "v", "b", &state->meets_conditions);
    if (!g_str_equal(name, "Job"))
        return sd_bus_message_skip(reply, "v");
    uint32_t job = 0;
    r = sd_bus_message_read(reply, "v", "(uo)", &job, NULL);
    state->is_busy |= job != 0;
    return r;
}

static int read_properties(sd_bus_message *message, struct unit_state *state)
{
    int r = sd_bus_message_enter_container(message, 'a', "{sv}");
    while (r >= 0 && (r = sd_bus_message_enter_container(message, 'e', "sv")) > 0)
        if ((r = read_property(message, state)) >= 0)
            r = sd_bus_message_exit_container(message);
    return r;
}

/* One call for all interfaces, so that the answers belong together. */
static bool unit_state_read(sd_bus *bus, const char *service, struct unit_state *state,
                            char **error)
{
    *state = (struct unit_state){ 0 };
    g_autoptr(sd_bus_message) reply = unit_properties(bus, service, "", error);
    if (!reply)
        return false;
    int r = read_properties(reply, state);
    if (r < 0)
        *error = g_strdup_printf("cannot read the state of %s: %s", service, g_strerror(-r));
    return r >= 0;
}

/* Returns true if one of the signals that have arrived is about the unit, or the bus has closed.
 * What they tell goes into `heard`: systemd forgets how a unit ended when it unloads it. */
static bool unit_has_news(sd_bus *bus, const char *unit, struct unit_state *heard)
{
    g_autofree char *path = unit_path(unit);
    bool has_news = false;
    for (int r = 1; r > 0;) {
        g_autoptr(sd_bus_message) message = NULL;
        r = sd_bus_process(bus, &message);
        bool is_about_it = message && g_strcmp0(sd_bus_message_get_path(message), path) == 0;
        if (is_about_it && sd_bus_message_is_signal(message, NULL, "PropertiesChanged") > 0 &&
            sd_bus_message_skip(message, "s") >= 0)
            read_properties(message, heard);
        has_news |= r < 0 || is_about_it;
    }
    return has_news;
}

/* Whether a condition has kept it from running. */
static bool unit_was_skipped(const struct unit_state *state)
{
    return g_str_equal(state->result, "exec-condition") ||
           (state->conditions_tried_at && !state->meets_conditions);
}

/* The run */

struct unit_run {
    struct start_request request;
    bool is_sandbox;
    char *unit;
    int signal_fd;
    int asked, passed_on; /* the strongest signal of the supervisor's so far, or 0 */

    GPid starter; /* 0 once it is reaped */
    int starter_status;
    int starter_errors; /* a file with its standard error */

    struct unit_state state, heard;
    struct unit_report report;
};

G_GNUC_PRINTF(2, 3)
static void fail(struct unit_run *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_strlcpy(self->report.error, text, sizeof self->report.error);
    self->report.status = W_EXITCODE(EXIT_FAILURE, 0);
}

/* Starting */

/* In a file, since every user may read a unit's Environment=. A dynamic user gets its own names. */
static int environment_file_new(const struct start_request *request)
{
    bool is_dynamic = strstr(request->strings[REQUEST_ARGS], "\nDynamicUser=yes");
    g_autoptr(GString) text = g_string_new(NULL);
    FOR_EACH_STRING (entry, request->envp) {
        if (is_dynamic &&
            g_strv_contains(STRING_LIST("USER=root", "LOGNAME=root", "HOME=/root"), *entry))
            continue;
        const char *value = strchr(*entry, '=') + 1;
        g_string_append_c(g_string_append_len(text, *entry, value - *entry), '"');
        for (; *value; value++)
            g_string_append_c(strchr("\"\\`$", *value) ? g_string_append_c(text, '\\') : text,
                              *value);
        g_string_append(text, "\"\n");
    }
    return memory_file_new("environment", text->str, text->len);
}

static void add_own_file(GPtrArray *argv, const char *property, int fd)
{
    g_ptr_array_add(argv, g_strdup_printf("--property=%s/proc/%d/fd/%d", property, getpid(), fd));
}

static void add_sandbox(GPtrArray *argv, const struct unit_run *self)
{
    const struct start_request *request = &self->request;
    g_ptr_array_add(argv, g_strdup(SYSTEMD_RUN));
    g_ptr_array_add(argv, g_strconcat("--unit=", self->unit, NULL));
    g_ptr_array_add(argv, g_strdup_printf("--description=Run %" PRIu64 " of tpoold's task %s",
                                          request->header->run, request->strings[REQUEST_TASK]));
    FOR_EACH_STRING (option,
                     STRING_LIST("--quiet", "--service-type=oneshot", "--remain-after-exit"))
        g_ptr_array_add(argv, g_strdup(*option));
    add_own_file(argv, "StandardInput=file:", STDIN_FILENO);
    add_own_file(argv, "StandardOutput=file:", STDOUT_FILENO);
    add_own_file(argv, "StandardError=file:", STDERR_FILENO);
    add_own_file(argv, "EnvironmentFile=", environment_file_new(request));
    g_ptr_array_add(argv, g_strconcat("--property=WorkingDirectory=",
                                      request->header->directory_is_optional ? "-" : "",
                                      request->strings[REQUEST_DIRECTORY], NULL));
    g_auto(GStrv) properties = g_strsplit(request->strings[REQUEST_ARGS], "\n", -1);
    FOR_EACH_STRING (property, properties)
        g_ptr_array_add(argv, g_strconcat("--property=", *property, NULL));

    /* systemd expands variables in the arguments, and `exec` promises that nothing does. */
    const char *program = request->argv[0];
    g_ptr_array_add(argv, g_strdup("--"));
    g_ptr_array_add(argv, strchr(program, '/') && *program != '/'
                              ? g_build_filename(request->strings[REQUEST_DIRECTORY], program, NULL)
                              : g_strdup(program));
    FOR_EACH_STRING (argument, request->argv + 1) {
        GString *escaped = g_string_new(*argument);
        g_string_replace(escaped, "$", "$$", 0);
        g_ptr_array_add(argv, g_string_free(escaped, false));
    }
}

static void add_existing(GPtrArray *argv, const struct unit_run *self)
{
    FOR_EACH_STRING (word,
                     STRING_LIST(SYSTEMCTL, "--no-ask-password", geteuid() ? "--user" : "--system",
                                 "start", "--", self->unit))
        g_ptr_array_add(argv, g_strdup(*word));
}

static bool start(struct unit_run *self)
{
    g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
    (self->is_sandbox ? add_sandbox : add_existing)(argv, self);
    g_ptr_array_add(argv, NULL);

    /* So that the task's user can open them again, as `echo >/dev/stderr` does. */
    fchmod(STDOUT_FILENO, 0622);
    fchmod(STDERR_FILENO, 0622);

    /* systemd-run looks the program up. Nothing else of the task's may reach it. */
    const char *path = g_environ_getenv(self->request.envp, "PATH");
    g_auto(GStrv) envp = g_environ_setenv(g_get_environ(), "PATH", path ? path : "", true);
    g_autoptr(GError) error = NULL;
    self->starter_errors = memory_file_new("starter_errors", "", 0);
    if (!g_spawn_async_with_fds("/", (char **)argv->pdata, envp, G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                NULL, &self->starter, -1, self->starter_errors,
                                self->starter_errors, &error))
        fail(self, "%s", error->message);
    return !error;
}

/* Watching */

static void take_signals(struct unit_run *self)
{
    struct signalfd_siginfo signal;
    while (read(self->signal_fd, &signal, sizeof signal) > 0)
        if (signal.ssi_signo != SIGCHLD && self->asked != UNIT_SIGNAL_KILL)
            self->asked = (int)signal.ssi_signo;
}

/* Without an open bus, it waits for a signal to this process. */
static void await_news(struct unit_run *self, sd_bus *bus)
{
    if (bus && sd_bus_is_open(bus) > 0) {
        struct pollfd polled[] = { { self->signal_fd, POLLIN, 0 },
                                   { sd_bus_get_fd(bus), POLLIN, 0 } };
        gint64 look_at = g_get_monotonic_time() + LOOK_INTERVAL_MS * USEC_MS;
        while (!unit_has_news(bus, self->unit, &self->heard) && !polled[0].revents &&
               g_get_monotonic_time() < look_at)
            poll(polled, G_N_ELEMENTS(polled), LOOK_INTERVAL_MS);
    } else {
        fd_wait_readable(self->signal_fd, LOOK_INTERVAL_MS);
    }
    take_signals(self);
}

/* The starter ends with the unit's start job. It must be gone before a stop, or it could start the
 * unit after that. */
static void await_starter(struct unit_run *self, sd_bus *bus)
{
    while (waitpid(self->starter, &self->starter_status, self->asked ? 0 : WNOHANG) == 0) {
        await_news(self, bus);
        if (self->asked)
            kill(self->starter, SIGKILL);
    }

    /* The answer comes after the signals about the start. */
    g_autofree char *error = NULL;
    if (bus && unit_state_read(bus, self->unit, &self->state, &error))
        unit_has_news(bus, self->unit, &self->heard);
}

/* systemd refuses these for a unit that has gone already, which the next look shows. */
static void tell_systemd(sd_bus *bus, const char *method, const char *types, ...)
{
    g_autoptr(sd_bus_message) call = manager_new_call(bus, method);
    va_list arguments;
    va_start(arguments, types);
    int filled = sd_bus_message_appendv(call, types, arguments);
    va_end(arguments);
    g_autofree char *refusal = NULL;
    manager_send(call, filled, NULL, &refusal);
}

static void pass_on_stop(struct unit_run *self, sd_bus *bus)
{
    if (self->asked == self->passed_on)
        return;
    tell_systemd(bus, "StopUnit", "ss", self->unit, "replace");
    if (self->asked == UNIT_SIGNAL_KILL)
        tell_systemd(bus, "KillUnit", "ssi", self->unit, "all", SIGKILL);
    self->passed_on = self->asked;
}

struct watch {
    struct unit_run *self;
    bool was_answered;
};

static bool watch_unit(sd_bus *bus, void *context, char **error)
{
    struct watch *watch = context;
    struct unit_run *self = watch->self;
    self->passed_on = 0;
    for (;; await_news(self, bus)) {
        pass_on_stop(self, bus);
        if (!unit_state_read(bus, self->unit, &self->state, error))
            return false;
        watch->was_answered = true;
        if (!self->state.is_busy)
            return true;
    }
}

/* systemd hangs up when it executes itself anew, and the unit goes on. */
static bool await_end(struct unit_run *self)
{
    for (;;) {
        struct watch watch = { self, false };
        g_autofree char *error = NULL;
        if (manager_try(watch_unit, &watch, &error))
            return true;
        if (!watch.was_answered) {
            fail(self, "%s may still be running: %s", self->unit, error);
            return false;
        }
    }
}

/* Ending */

static void fail_as_starter(struct unit_run *self)
{
    char text[START_FAILURE_SIZE] = "";
    if (pread(self->starter_errors, text, sizeof text - 1, 0) < 0)
        *text = '\0';
    fail(self, "%s did not start: %s", self->unit, g_strdelimit(g_strchomp(text), "\n", ' '));
}

static void explain_failure(struct unit_run *self)
{
    enum { FIRST_STATUS_OF_SYSTEMD = 200, LAST_STATUS_OF_SYSTEMD = 245 };
    const struct unit_state *state = &self->state;
    bool has_exited = state->main_code == CLD_EXITED;
    bool is_the_commands =
        state->main_status &&
        g_strv_contains(STRING_LIST("exit-code", "signal", "core-dump", "oom-kill"), state->result);
    if (!is_the_commands && !self->asked)
        fail(self, "%s failed with result %s; see journalctl -u %s", self->unit, state->result,
             self->unit);
    else if (has_exited && state->main_status >= FIRST_STATUS_OF_SYSTEMD &&
             state->main_status <= LAST_STATUS_OF_SYSTEMD)
        fail(self, "systemd may have failed to set the command up; see journalctl -u %s",
             self->unit);
    if (state->main_status)
        self->report.status =
            has_exited ? W_EXITCODE(state->main_status, 0) : W_EXITCODE(0, state->main_status);
    const char *properties = self->request.strings[REQUEST_ARGS];
    bool has_only_a_budget =
        self->request.header->traits.process_limits.memory && !strstr(properties, "\nMemoryMax=");
    if (g_str_equal(state->result, "oom-kill"))
        self->report.usage.limit =
            self->is_sandbox && has_only_a_budget ? MET_POOL_MEMORY : MET_MEMORY;
}

/* systemd unloads a sandbox that has not run, and keeps one that has. */
static void judge(struct unit_run *self)
{
    const struct unit_state *state = &self->state;
    self->report.usage = (struct run_usage){
        .cpu = (usec_t)(state->cpu_nsec / 1000),
        .peak_memory = state->peak_memory,
        .read_bytes = state->read_bytes,
        .written_bytes = state->written_bytes,
    };
    bool has_succeeded = self->is_sandbox && state->main_code && !state->has_failed;
    if (state->has_failed)
        explain_failure(self);
    else if (self->asked || has_succeeded)
        return;
    else if (self->starter_status != 0)
        fail_as_starter(self);
    else
        self->report.is_skipped =
            self->is_sandbox || unit_was_skipped(state->conditions_tried_at ? state : &self->heard);
}

static bool forget_unit(sd_bus *bus, void *unit, G_GNUC_UNUSED char **error)
{
    tell_systemd(bus, "ResetFailedUnit", "s", unit);
    return true;
}

/* Ends what the command has left in the background, too. */
static void remove_sandbox(struct unit_run *self)
{
    g_autofree char *error = NULL;
    self->asked = self->asked ? self->asked : UNIT_SIGNAL_STOP;
    if (self->state.is_loaded && await_end(self) && self->state.has_failed)
        manager_try(forget_unit, self->unit, &error);
}

static char *name_sandbox(const struct start_request *request)
{
    char *name = g_strdup_printf("tpoold-%.150s-%" PRIu64 "-%d.service",
                                 request->strings[REQUEST_TASK], request->header->run, getpid());
    return g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.", '_');
}

/* The variables by which manager.c and systemctl find a user's manager. */
static void choose_own_manager(void)
{
    g_autofree char *runtime = g_strdup_printf("/run/user/%u", geteuid());
    g_setenv("XDG_RUNTIME_DIR", runtime, true);
    g_setenv("MANAGERPID", "", true);
}

/* It listens from before the start, to hear of the conditions of a unit that exists already. */
static bool start_and_wait(struct unit_run *self)
{
    g_autofree char *error = NULL;
    g_autoptr(sd_bus) bus = self->is_sandbox ? NULL : manager_connect(&error);
    if (bus)
        unit_state_read(bus, self->unit, &self->state, &error);
    if (!start(self))
        return false;
    await_starter(self, bus);
    return true;
}

static void run(struct unit_run *self)
{
    self->is_sandbox = self->request.header->verb == REQUEST_SANDBOX;
    self->unit = self->is_sandbox ? name_sandbox(&self->request) : self->request.argv[0];
    if (geteuid() != 0)
        choose_own_manager();

    if (sd_booted() <= 0) {
        fail(self, "this task needs systemd, which does not run this host");
    } else if (self->is_sandbox && geteuid() != 0) {
        /* A user's manager leaves out in silence what it has no right to set up. */
        fail(self, "only a daemon that root runs can make a sandbox");
    } else if (start_and_wait(self)) {
        if (await_end(self))
            judge(self);
        if (self->is_sandbox)
            remove_sandbox(self);
    }
}

/* Every signal is blocked from the start. */
int main(void)
{
    static struct message_buffer buffer;
    static struct unit_run self;
    if (!request_receive(&self.request, HOST_CHANNEL_FD, &buffer)) {
        fputs(UNIT_NAME " is for tpoold alone\n", stderr);
        return EXIT_FAILURE;
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, UNIT_SIGNAL_STOP);
    sigaddset(&signals, UNIT_SIGNAL_KILL);
    self.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (self.signal_fd < 0)
        fail(&self, "cannot watch for signals: %s", g_strerror(errno));
    else
        run(&self);
    send(HOST_CHANNEL_FD, &self.report, sizeof self.report, MSG_NOSIGNAL);
    return EXIT_SUCCESS;
}
