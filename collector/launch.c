#include "collector/launch.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/privileges.h"

enum { SIGNAL_STATUS = 128 };

static G_NORETURN void run_when_released(int gate, char *const *command)
{
    g_autoptr(GError) error = NULL;
    char go;
    if (read(gate, &go, 1) != 1)
        _exit(STATUS_OWN_FAILURE);
    if (become_invoking_user(true, &error))
        execvp(command[0], command);
    int failure = error ? EPERM : errno;
    send(gate, &failure, sizeof(failure), MSG_NOSIGNAL);
    _exit(failure == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

bool launch_prepare(struct launch *launch, char *const *command, char **environment, GError **error)
{
    int ends[2];
    int pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid < 0)
        return fail(error, "cannot start a process: %s", g_strerror(errno));
    close(ends[!pid ? 0 : 1]);
    if (!pid) {
        environ = environment;
        run_when_released(ends[1], command);
    }
    // An inherited SIG_IGN would have the kernel discard the command's status.
    signal(SIGCHLD, SIG_DFL);
    *launch = (struct launch){.pid = pid, .gate = ends[0], .status = STATUS_OWN_FAILURE};
    return true;
}

static bool cannot_run(const char *name, int failure, GError **error)
{
    if (failure == ENOENT && !strchr(name, '/'))
        return fail(error, "%s: command not found%s", name,
                    g_getenv("SUDO_USER") ? " (sudo may have reset PATH; give its full path)" : "");
    return fail(error, "cannot run %s: %s", name, g_strerror(failure));
}

bool launch_check(struct launch *launch, const char *name, GError **error)
{
    g_autofree char *found = g_find_program_in_path(name);
    if (found)
        return true;
    int failure = !strchr(name, '/') ? ENOENT : access(name, X_OK) < 0 ? errno : EISDIR;
    launch_cancel(launch);
    launch->status = failure == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    return cannot_run(name, failure, error);
}

bool launch_release(struct launch *launch, const char *name, GError **error)
{
    int failure = 0;
    if (send(launch->gate, "", 1, MSG_NOSIGNAL) < 0 ||
        read(launch->gate, &failure, sizeof(failure)) < 0)
        failure = errno;
    close(launch->gate);
    launch->gate = -1;
    if (!failure)
        return true;
    launch_reap(launch, true);
    return cannot_run(name, failure, error);
}

bool launch_reap(struct launch *launch, bool block)
{
    int status;
    if (launch->pid && waitpid(launch->pid, &status, block ? 0 : WNOHANG) == launch->pid) {
        launch->status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS + WTERMSIG(status);
        launch->pid = 0;
    }
    return !launch->pid;
}

void launch_cancel(struct launch *launch)
{
    if (!launch->pid || launch->gate < 0)
        return;
    close(launch->gate);
    launch->gate = -1;
    launch_reap(launch, true);
}
