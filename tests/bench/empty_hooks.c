// empty_hooks OBJECT SAMPLE_HZ COMMAND...: runs the command with a program that does nothing on
// each hook of the BPF object. No tracer that uses those hooks can cost less.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int load_nothing(enum bpf_prog_type type, const struct bpf_prog_load_opts *options)
{
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    int program = bpf_prog_load(type, "empty", "GPL", nothing, 2, options);
    if (program < 0)
        err(EXIT_FAILURE, "cannot load a program");
    return program;
}

static void hook_tracepoint(const char *name)
{
    int type = libbpf_find_vmlinux_btf_id(name, BPF_TRACE_RAW_TP);
    if (type <= 0) // whywait also goes without a hook that the kernel lacks
        return;
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
                .attach_btf_id = type);
    if (bpf_raw_tracepoint_open(NULL, load_nothing(BPF_PROG_TYPE_TRACING, &options)) < 0)
        err(EXIT_FAILURE, "cannot hook %s", name);
}

static void hook_timers(long hz)
{
    struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(timer),
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / hz,
                                    .exclude_idle = 1};
    int program = load_nothing(BPF_PROG_TYPE_PERF_EVENT, NULL);
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
        int event = (int)syscall(SYS_perf_event_open, &timer, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0)
            err(EXIT_FAILURE, "cannot sample CPU %ld", cpu);
    }
}

int main(int argc, char **argv)
{
    static const char prefix[] = "tp_btf/";
    long hz = argc > 3 ? strtol(argv[2], NULL, 10) : 0;
    if (hz <= 0)
        errx(2, "give a BPF object, a sampling rate and a command");
    libbpf_set_print(NULL);
    struct bpf_object *object = bpf_object__open(argv[1]);
    if (!object)
        err(EXIT_FAILURE, "%s", argv[1]);
    struct bpf_program *hook;
    bpf_object__for_each_program(hook, object)
    {
        // Those that inject delays are loaded only on request.
        if (strncmp(bpf_program__section_name(hook), prefix, strlen(prefix)) == 0 &&
            !strstr(bpf_program__name(hook), "delay"))
            hook_tracepoint(bpf_program__section_name(hook) + strlen(prefix));
    }
    bpf_object__close(object);
    hook_timers(hz);

    pid_t child = fork();
    if (child == 0) {
        execvp(argv[3], argv + 3);
        err(EXIT_FAILURE, "%s", argv[3]);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        err(EXIT_FAILURE, "%s", argv[3]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
