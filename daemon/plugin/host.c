#include "plugin/host.h"

#include "base/fd.h"
#include "plugin/spin.h"

#include <sys/socket.h>

bool is_start_up_variable(const char *entry)
{
    return (entry[0] == 'L' && g_str_has_prefix(entry, "LD_")) ||
           (entry[0] == 'T' && g_str_has_prefix(entry, "TZ="));
}

static struct start_failure start_process(struct host *host, const struct task_conf *task,
                                          const struct setting *setting, int plugin_fd)
{
    const struct system *system = host->system;
    if (system->host_fd < 0)
        return (struct start_failure){ START_PROGRAM, ENOENT };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return (struct start_failure){ START_RESOURCES, errno };
    host->channel = ends[0];

    g_autoptr(GPtrArray) envp = g_ptr_array_new();
    for (char **entry = setting->envp; *entry; entry++)
        if (is_start_up_variable(*entry))
            g_ptr_array_add(envp, *entry);
    g_ptr_array_add(envp, NULL);

    /* The directory and the CPU limit come with each run. The plugin's name is for ps. */
    struct spawn_plan plan = process_plan(system, task, setting);
    plan.exec = (struct exec_plan){
        .directory = "/",
        .from_fd = true,
        .argv = (char *[]){ (char *)HOST_NAME, (char *)task->plugin, NULL },
        .envp = (char **)envp->pdata,
    };
    plan.limits.cpu_time = 0;
    plan.fds[FD_CHANNEL] = ends[1];
    plan.fds[FD_PLUGIN] = plugin_fd;
    plan.fds[FD_PROGRAM] = system->host_fd;
    struct start_failure failure = process_start(&host->process, system, &plan);
    close(ends[1]);
    return failure;
}

struct host *host_start(const struct system *system, const struct task_conf *task,
                        const struct setting *setting, int plugin_fd, struct job_outcome *outcome)
{
    struct host *host = g_new(struct host, 1);
    *host = (struct host){ .system = system, .process = PROCESS_NONE, .channel = -1 };
    struct start_failure failure = start_process(host, task, setting, plugin_fd);
    if (failure.step == START_DONE)
        return host;

    g_autofree char *path = g_build_filename(system->helper_dir, HOST_NAME, NULL);
    process_explain(outcome, failure, path, setting);
    host->is_reaped = true;
    host_free(host, 0);
    return NULL;
}

GString *host_request_new(const struct host_request *header)
{
    return g_string_append_len(g_string_sized_new(1000), (const char *)header, sizeof *header);
}

static struct host_request *header_of(GString *request)
{
    return (struct host_request *)(void *)request->str;
}

void host_request_add(GString *request, const char *string)
{
    string = string ? string : "";
    g_string_append_len(request, string, strlen(string) + 1);
    header_of(request)->string_count++;
}

void host_request_end(GString *request, const char *input, size_t length)
{
    g_string_append_len(request, input, length);
    header_of(request)->input_length = length;
    header_of(request)->size = request->len - sizeof(struct host_request);
}

bool host_send(struct host *host, const GString *request, const struct watch *watch)
{
    for (size_t done = 0; done < request->len;) {
        ssize_t sent = send(host->channel, request->str + done, request->len - done,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0)
            done += sent;
        else if (errno != EAGAIN ||
                 process_wait(&host->process, watch, host->channel, POLLOUT) != WAIT_READY)
            return false;
    }
    return true;
}

static bool take_reply(const struct host *host, struct host_reply *reply)
{
    if (recv(host->channel, reply, sizeof *reply, MSG_DONTWAIT) != sizeof *reply)
        return false;
    reply->message[sizeof reply->message - 1] = '\0';
    return reply->mark == HOST_REPLY_MARK;
}

bool host_receive(struct host *host, struct host_reply *reply, const struct watch *watch)
{
    if (!host->is_crowded)
        spin_until_readable(host->channel, &host->last_wait);
    return process_wait(&host->process, watch, host->channel, POLLIN) == WAIT_READY &&
           take_reply(host, reply);
}

void host_dismiss(struct host *host)
{
    shutdown(host->channel, SHUT_WR);
}

void host_wind_up(struct host *host, bool kill, const struct watch *watch)
{
    host_dismiss(host);
    if (kill)
        process_kill(&host->process, watch);
    else
        process_wait_for_tree(&host->process, watch);
}

void host_reap(struct host *host, const struct setting *setting, struct job_outcome *outcome)
{
    struct start_failure failure = process_reap(&host->process, outcome);
    host->is_reaped = true;

    outcome->ok = false;
    outcome->cpu = MAX(outcome->cpu - host->cpu, 0);
    if (failure.step != START_DONE && setting)
        process_explain(outcome, failure, HOST_NAME, setting);
    else if (outcome->signal)
        outcome->error = g_strdup_printf("the plugin died: %s", g_strsignal(outcome->signal));
    else if (!outcome->error)
        outcome->error = g_strdup_printf("the plugin called exit(%d)", outcome->exit_status);
    if (outcome->exit_status == 0)
        outcome->exit_status = 1;
}

void host_free(struct host *host, usec_t deadline)
{
    if (!host->is_reaped) {
        struct quiet_watch quiet;
        struct job_outcome outcome = { 0 };
        host_dismiss(host);
        process_wait(&host->process, quiet_watch_init(&quiet, deadline), -1, 0);
        host_wind_up(host, true, quiet_watch_init(&quiet, 0));
        host_reap(host, NULL, &outcome);
        g_free(outcome.error);
    }
    process_close(&host->process, host->system);
    fd_close(&host->channel);
    if (host->signature)
        g_string_free(host->signature, true);
    g_free(host);
}

struct watch *quiet_watch_init(struct quiet_watch *quiet, usec_t deadline)
{
    *quiet = (struct quiet_watch){
        .watch = { .job = &quiet->job, .output = &quiet->output, .deadline = deadline },
    };
    return &quiet->watch;
}
