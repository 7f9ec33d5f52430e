/* Runs one command inside a PAM session, as cron does. A supervisor starts it as root, with an
 * empty environment, and sends it the request. It stays until the command has ended, to close the
 * session, and then ends as the command did. It says on its channel why a command could not start.
 */
#include "cgroup/cgroup.h"
#include "plugin/host_protocol.h"
#include "supervise/request.h"
#include "supervise/spawn.h"

#include <errno.h>
#include <grp.h>
#include <security/pam_appl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int refuse(const char *text, int status)
{
    send(HOST_CHANNEL_FD, text, strlen(text), MSG_NOSIGNAL);
    return status > 0 ? status : EXIT_FAILURE;
}

static int fail(const struct start_request *request, struct start_failure failure)
{
    char text[START_FAILURE_SIZE];
    start_failure_describe(failure, request_subject_of(request, failure.step), text);
    return refuse(text, start_failure_status(failure));
}

static int answer_nothing(int count, const struct pam_message **messages,
                          struct pam_response **responses, void *context)
{
    (void)count;
    (void)messages;
    (void)responses;
    (void)context;
    return PAM_CONV_ERR;
}

/* cron's own rules stay behind when its package is removed, with whatever was added to them. */
static int start_pam(const struct start_request *request, pam_handle_t **pam)
{
    static const struct pam_conv conversation = { answer_nothing, NULL };
    const char *folder = request->strings[REQUEST_ARGS];
    char path[4096];
    snprintf(path, sizeof path, "%s/cron", *folder ? folder : "/etc/pam.d");
    return pam_start_confdir(access(path, F_OK) == 0 ? "cron" : "tpoold-cron",
                             request->strings[REQUEST_USER], &conversation, *folder ? folder : NULL,
                             pam);
}

static int open_session(const struct start_request *request, pam_handle_t **pam)
{
    int result = start_pam(request, pam);
    if (result == PAM_SUCCESS)
        result = pam_set_item(*pam, PAM_TTY, "cron");
    if (result == PAM_SUCCESS)
        result = pam_acct_mgmt(*pam, PAM_SILENT);
    if (result == PAM_SUCCESS)
        result = pam_setcred(*pam, PAM_ESTABLISH_CRED | PAM_SILENT);
    return result == PAM_SUCCESS ? pam_open_session(*pam, PAM_SILENT) : result;
}

static size_t count_of(char **list)
{
    size_t count = 0;
    while (list[count])
        count++;
    return count;
}

static bool has_variable(char **list, const char *entry)
{
    size_t length = strcspn(entry, "=") + 1;
    while (*list && strncmp(*list, entry, length) != 0)
        list++;
    return *list;
}

/* The session's variables give way to the task's. */
static bool take_on_variables(struct start_request *request, pam_handle_t *pam)
{
    char **added = pam_getenvlist(pam);
    size_t count = count_of(request->envp);
    char **merged = added ? calloc(count + count_of(added) + 1, sizeof *merged) : NULL;
    if (!merged)
        return false;
    memcpy(merged, request->envp, count * sizeof *merged);
    for (char **entry = added; *entry; entry++)
        if (!has_variable(request->envp, *entry))
            merged[count++] = *entry;
    request->envp = merged;
    return true;
}

/* A module may have added groups to this process, or set its umask. */
static bool take_on_traits(struct start_request *request, struct request_header *header)
{
    int count = getgroups(0, NULL);
    gid_t *groups = calloc(count + 1, sizeof *groups);
    request->groups = groups;
    header->traits.group_count = count;
    header->umask = umask(0);
    return groups && getgroups(count, groups) == count;
}

/* Returns a wait status. */
static int run(struct start_request *request, pam_handle_t *pam)
{
    static struct request_header header;
    header = *request->header;
    header.verb = REQUEST_COMMAND;
    request->header = &header;
    struct record *record =
        mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct spawn_plan plan = { request, record, .standard_fds = { -1, -1, -1 } };

    /* Only now, since a module may have moved this process to a session's own cgroup. */
    plan.cgroup_fd = run_cgroup_open(request->strings[REQUEST_POOL_CGROUP], header.run,
                                     header.attempt, getppid());
    if (header.traits.has_cgroup && plan.cgroup_fd < 0)
        return W_EXITCODE(fail(request, (struct start_failure){ START_CGROUP, errno }), 0);

    int status;
    pid_t child = -1;
    if (record != MAP_FAILED && take_on_variables(request, pam) && take_on_traits(request, &header))
        child = spawn(&plan);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return W_EXITCODE(fail(request, (struct start_failure){ START_RESOURCES, errno }), 0);
    spawn_tie_group(0); /* its background lives on */
    struct start_failure failure = { record->failed_step, record->failed_errno };
    return failure.step == START_DONE ? status : W_EXITCODE(fail(request, failure), 0);
}

_Noreturn static void end_as(int status)
{
    if (WIFSIGNALED(status)) {
        sigset_t set;
        sigemptyset(&set);
        sigaddset(&set, WTERMSIG(status));
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
        sigprocmask(SIG_UNBLOCK, &set, NULL);
        raise(WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

/* Every signal is blocked from the start. A stop reaches the command by itself. */
int main(void)
{
    static struct message_buffer buffer;
    static struct start_request request;
    if (!request_receive(&request, HOST_CHANNEL_FD, &buffer)) {
        fputs(SESSION_NAME " is for tpoold alone\n", stderr);
        return EXIT_FAILURE;
    }
    if (setgroups(request.header->traits.group_count, request.groups) < 0)
        return fail(&request, (struct start_failure){ START_USER, errno });

    pam_handle_t *pam = NULL;
    int result = open_session(&request, &pam);
    if (result != PAM_SUCCESS) {
        char text[START_FAILURE_SIZE];
        snprintf(text, sizeof text, "PAM refuses the account of %.250s: %s",
                 request.strings[REQUEST_USER], pam_strerror(pam, result));
        pam_end(pam, result);
        return refuse(text, EXIT_FAILURE);
    }

    int status = run(&request, pam);
    pam_setcred(pam, PAM_DELETE_CRED | PAM_SILENT);
    pam_end(pam, pam_close_session(pam, PAM_SILENT));
    end_as(status);
}
