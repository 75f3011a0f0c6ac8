#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static const struct command *const commands[] = {
    &record_command, &report_command, &path_command,   &requests_command, &locks_command,
    &serve_command,  &sql_command,    &export_command, &whatif_command,   &experiment_command,
    &diff_command,   &finish_command, &doctor_command,
};

static void print_usage(FILE *out)
{
    fputs("whywait shows who waited for whom, and why a program took as long as it did.\n\n"
          "Usage: whywait COMMAND [ARGUMENTS]\n\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nStart with:\n"
          "  sudo whywait record -- make -j4\n"
          "  whywait serve trace.db\n\n"
          "`whywait COMMAND --help` describes a command.\n",
          out);
}

// Otherwise a file of ours would get a closed stream's number, and our messages with it. The
// stand-ins fail as closed streams do, and a launched command does not inherit them.
static void occupy_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", (stream == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

int main(int count, char **arguments)
{
    const char *name = count > 1 ? arguments[1] : "";
    bool wants_help = !strcmp(name, "help") || !strcmp(name, "--help") || !strcmp(name, "-h");
    if (!strcmp(name, "--version") || !strcmp(name, "-V") || !strcmp(name, "version")) {
        puts("whywait " WHYWAIT_VERSION);
        return EXIT_SUCCESS;
    }
    if (count < 2 || (wants_help && count < 3)) {
        print_usage(wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    name = wants_help ? arguments[2] : name;
    occupy_closed_streams();
    stop_cleanly_at_signals();
    progress_to_terminal();
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i]->run(
                commands[i], wants_help ? (char *[]){arguments[2], "--help", NULL} : arguments + 1);
    g_autofree char *message =
        g_strdup_printf("there is no command '%s'; see `whywait --help`", name);
    tell(message);
    return EXIT_USAGE;
}
