#include "collector/job_control.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

void follow_suspension(int command)
{
    siginfo_t stop = {0};
    if (waitid(P_PID, command, &stop, WSTOPPED | WNOHANG) < 0 || !stop.si_pid)
        return;
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (terminal < 0)
        return;
    pid_t group = getpgid(command);
    bool has_own_group = group != getpgrp();
    // Any other stop may be ended by a signal to the command alone, and Ctrl-Z still reaches us.
    if (group > 0 && tcgetpgrp(terminal) == group && (has_own_group || stop.si_status == SIGTSTP)) {
        raise(SIGTSTP);
        if (has_own_group && tcgetpgrp(terminal) == getpgrp())
            tcsetpgrp(terminal, group);
        kill(has_own_group ? -group : command, SIGCONT);
    }
    close(terminal);
}
