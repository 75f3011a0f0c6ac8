#include "collector/recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/job_control.h"
#include "collector/launch.h"
#include "collector/locks/counts.h"
#include "collector/privileges.h"
#include "collector/requirements.h"
#include "collector/runtimes/delay/delay.h"
#include "collector/runtimes/span/span.h"
#include "collector/scope.h"
#include "collector/translate.h"
#include "store/trace.h"

enum { DRAIN_EVERY_MS = 10, COMMIT_EVERY_NS = 500000000, CHECK_SKIPS_EVERY_NS = 100000000 };
// A command's last switch comes just after its parent hears of its end.
enum { LAST_SWITCH_PATIENCE_NS = 200000000 };
enum { WEIGH_EVERY_EVENTS = 512 };

struct recorder {
    const struct recording_options *options;
    struct launch launch;
    struct broker *broker;
    struct host *host;
    struct lock_counts *lock_counts; // or NULL
    struct probes *probes;
    struct trace_file file;
    struct writer *writer;
    struct translator *translator;
    int signals;
    sigset_t old_mask;
    int64_t events_weighed; // when the trace's size was last looked at
    bool full, stop_requested, checked_names;
};

static G_GNUC_PRINTF(2, 3) void tell(const struct recorder *recorder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    recorder->options->tell(message);
}

// After the command has been forked, so that it inherits none of this.
static void prepare_process(struct recorder *recorder)
{
    sigset_t handled;
    sigemptyset(&handled);
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD};
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaddset(&handled, signals[i]);
    // A blocked signal is queued even if nohup has it ignored.
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&handled, SIGHUP);
    sigprocmask(SIG_BLOCK, &handled, &recorder->old_mask);
    recorder->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    // Every mapped program stays open until the end.
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
}

// Returns whether any asked to stop.
static bool handle_signals(struct recorder *recorder)
{
    struct signalfd_siginfo signal;
    bool asked = false;
    while (read(recorder->signals, &signal, sizeof(signal)) == sizeof(signal)) {
        if (signal.ssi_signo == SIGCHLD) {
            if (recorder->launch.pid)
                follow_suspension(recorder->launch.pid);
            continue;
        }
        asked = true;
        // The command decides what a signal means. The terminal's have reached it already.
        if (!recorder->options->command)
            recorder->stop_requested = true;
        else if (recorder->launch.pid && signal.ssi_code != SI_KERNEL)
            kill(recorder->launch.pid, (int)signal.ssi_signo);
    }
    return asked;
}

static void describe_capture(struct recorder *recorder)
{
    struct db *db = writer_db(recorder->writer);
    struct utsname system;
    uname(&system);
    g_autofree char *scope = scope_text(recorder->options);
    bool sampled = recorder->options->sample_hz && !probes_sampling_failure(recorder->probes);
    trace_set(db, "whywait_version", DB_TEXT(WHYWAIT_VERSION));
    counters_describe(probes_counters(recorder->probes), db);
    trace_set(db, "scope", DB_TEXT(scope));
    trace_set(db, "kernel", DB_TEXT(system.release));
    trace_set(db, "architecture", DB_TEXT(system.machine));
    trace_set(db, "cpus", DB_INT(sysconf(_SC_NPROCESSORS_ONLN)));
    trace_set(db, "sample_hz", DB_ID(sampled ? recorder->options->sample_hz : 0));
}

static bool open_trace(struct recorder *recorder, GError **error)
{
    const struct recording_options *options = recorder->options;
    g_autofree char *kept_as = NULL;
    // No earlier trace is moved for a command that cannot run.
    if (!trace_file_reserve(&recorder->file, options->output, error) ||
        (options->command && !launch_check(&recorder->launch, options->command[0], error)) ||
        !trace_file_claim(&recorder->file, options->output, &kept_as, error))
        return false;
    if (kept_as)
        tell(recorder, "the earlier %s is now %s", options->output, kept_as);
    recorder->writer = writer_new(options->output, error);
    return recorder->writer;
}

static bool prepare_command(struct recorder *recorder, GError **error)
{
    g_auto(GStrv) environment = recorder->options->no_modules
                                    ? g_get_environ()
                                    : host_environment(recorder->host, recorder->options->command);
    if (recorder->lock_counts)
        environment = lock_counts_prepare_launch(recorder->lock_counts, environment);
    return launch_prepare(&recorder->launch, recorder->options->command, environment, error);
}

static bool start(struct recorder *recorder, GError **error)
{
    const struct recording_options *options = recorder->options;
    struct settings settings = {.ring_bytes = options->buffer_bytes,
                                .has_spans = options->spans != NULL,
                                .has_delays = options->delays->len > 0};
    if (!requirements_met(error) || (options->command && !prepare_command(recorder, error)) ||
        !scope_settings(options, recorder->launch.pid, &settings, error) ||
        !(recorder->broker = broker_start(error)))
        return false;
    settings.own_pids[0] = getpid();
    settings.own_pids[1] = broker_pid(recorder->broker);
    recorder->probes = probes_attach(settings, options->sample_hz, options->counters, error);
    if (!recorder->probes)
        return false;
    if (options->delays->len)
        delays_choose(recorder->host, recorder->probes, options->delays);
    prepare_process(recorder);
    // As a batch process the recorder takes its share of the CPU, but never preempts on waking.
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    uint64_t start_ns = options->command ? 0 : monotonic_ns();
    int kernel_symbols = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    if (!probes_switch_on(recorder->probes, error) || !drop_privileges(error) ||
        !open_trace(recorder, error)) {
        if (kernel_symbols >= 0)
            close(kernel_symbols);
        return false;
    }
    recorder->translator = translator_new(recorder->writer, recorder->broker, recorder->host,
                                          recorder->probes, kernel_symbols, start_ns);
    translator_count_locks(recorder->translator, recorder->lock_counts);
    describe_capture(recorder);
    if (probes_sampling_failure(recorder->probes))
        tell(recorder, "cannot sample (%s), so running time will have no function names",
             probes_sampling_failure(recorder->probes));
    if (options->command)
        translator_expect(recorder->translator, recorder->launch.pid, options->command[0]);
    if (!writer_commit(recorder->writer, error)) {
        g_prefix_error(error, "cannot write %s: ", options->output);
        return false;
    }
    // Last, so that none of the setting up competes with the command.
    return !options->command || launch_release(&recorder->launch, options->command[0], error);
}

static bool is_full(struct recorder *recorder)
{
    int64_t most = recorder->options->max_bytes;
    recorder->full = recorder->full || (most && writer_finished_bytes(recorder->writer) > most);
    return recorder->full;
}

// One drain can hold far more than --max-size has room for.
static void translate_while_room(const struct record *record, void *data)
{
    struct recorder *recorder = data;
    if (recorder->full)
        return;
    translate_record(record, recorder->translator);
    int64_t events = writer_events(recorder->writer);
    if (events >= recorder->events_weighed + WEIGH_EVERY_EVENTS) {
        recorder->events_weighed = events;
        is_full(recorder);
    }
}

// Returns whether all that the ring held has been taken.
static bool collect(struct recorder *recorder, bool thorough)
{
    bool empty = probes_drain(recorder->probes, translate_while_room, recorder);
    struct loss loss;
    for (int i = 0; i < MAX_CPUS && probes_take_loss(recorder->probes, thorough, &loss); i++)
        translate_loss(recorder->translator, &loss);
    return empty && !recorder->full;
}

static void warn_if_broker_is_gone(struct recorder *recorder)
{
    siginfo_t end = {0};
    waitid(P_PID, broker_pid(recorder->broker), &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid)
        host_warn(recorder->host, "whywait's privileged helper was killed, so programs that "
                                  "started after that may lack function names and tasks");
}

static bool commit(struct recorder *recorder, uint64_t up_to_ns, GError **error)
{
    struct db *db = writer_db(recorder->writer);
    if (!trace_file_is_at(&recorder->file, recorder->options->output))
        return fail(error,
                    "recording stopped, because %s was moved or deleted; choose a safer place "
                    "with -o",
                    recorder->options->output);
    warn_if_broker_is_gone(recorder);
    if (up_to_ns)
        trace_set(db, "duration_ns", DB_INT(trace_time(recorder->translator, up_to_ns)));
    trace_set(db, "lost_stacks", DB_INT(probes_lost_stacks(recorder->probes)));
    if (writer_commit(recorder->writer, error))
        return true;
    g_prefix_error(error,
                   "recording stopped, because %s cannot be written: ", recorder->options->output);
    return false;
}

// Returns when the trace ends: at `end`, unless it fills up before the ring is empty.
static uint64_t collect_rest(struct recorder *recorder, uint64_t end)
{
    while (!is_full(recorder))
        if (collect(recorder, true))
            return end;
    host_warn(recorder->host, "recording stopped early, because the trace reached --max-size");
    end = translator_reached(recorder->translator);
    translator_stop_at(recorder->translator, end);
    return end;
}

static bool is_over(struct recorder *recorder, uint64_t now, uint64_t *reaped_ns)
{
    const struct recording_options *options = recorder->options;
    if (recorder->stop_requested || is_full(recorder) ||
        (options->duration_ns && trace_time(recorder->translator, now) >= options->duration_ns))
        return true;
    if (!options->command)
        return options->pids && !translator_live_threads(recorder->translator);
    if (!*reaped_ns && launch_reap(&recorder->launch, false))
        *reaped_ns = now;
    return *reaped_ns && (translator_command_is_gone(recorder->translator) ||
                          now - *reaped_ns > LAST_SWITCH_PATIENCE_NS);
}

static bool are_names_found(struct host *host, GError **error)
{
    return spans_check(host, error) && delays_check(host, error);
}

// Once, so that nobody records for long in vain. The function may yet come with later code.
static void warn_of_names(struct recorder *recorder)
{
    g_autoptr(GError) missing = NULL;
    if (!recorder->checked_names && !are_names_found(recorder->host, &missing))
        tell(recorder, "%s (so far)", missing->message);
    recorder->checked_names = true;
}

static bool is_interrupted(void *recorder)
{
    return handle_signals(recorder);
}

static bool run(struct recorder *recorder, GError **error)
{
    uint64_t now = monotonic_ns(), committed = now, checked = now, drained = 0, reaped = 0;
    while (true) {
        now = monotonic_ns();
        bool thorough = now - checked > CHECK_SKIPS_EVERY_NS;
        bool empty = collect(recorder, thorough);
        if (empty)
            translator_caught_up(recorder->translator, now, thorough, false);
        checked = thorough ? now : checked;
        drained = empty ? now : drained;
        if (is_over(recorder, now, &reaped))
            break;
        if (now - committed > COMMIT_EVERY_NS) {
            committed = now;
            warn_of_names(recorder);
            translator_store_overhead(recorder->translator);
            if (!commit(recorder, drained, error))
                return false;
        }
        probes_wait(recorder->probes, recorder->signals, !empty ? 0 : reaped ? 1 : DRAIN_EVERY_MS);
        handle_signals(recorder);
    }
    translator_caught_up(recorder->translator, drained, true, true);
    // Hooks come off one at a time, so what they record from here on is not the whole truth.
    uint64_t end = monotonic_ns();
    translator_stop_at(recorder->translator, end);
    host_detach(recorder->host);
    probes_detach(recorder->probes);
    end = collect_rest(recorder, end);
    translator_caught_up(recorder->translator, end, false, true);
    delays_report(recorder->host);
    translator_store_overhead(recorder->translator);
    trace_set(writer_db(recorder->writer), "complete", DB_INT(true));
    handle_signals(recorder); // those so far were meant for the recording
    if (!commit(recorder, end, error))
        return false;
    if (!translator_finish(recorder->translator, is_interrupted, recorder))
        host_warn(recorder->host,
                  "the search for source lines was interrupted, so some frames have none");
    return commit(recorder, end, error);
}

static void wait_for_command(struct recorder *recorder)
{
    launch_cancel(&recorder->launch);
    while (!launch_reap(&recorder->launch, false)) {
        poll(&(struct pollfd){recorder->signals, POLLIN, 0}, 1, -1);
        handle_signals(recorder);
    }
}

bool record_trace(const struct recording_options *options, struct recording_result *result,
                  GError **error)
{
    struct recorder recorder = {
        .options = options, .host = host_new(options->tell), .file.descriptor = -1, .signals = -1};
    if (options->spans)
        spans_choose(recorder.host, options->spans);
    recorder.lock_counts = options->count_locks ? lock_counts_new(options->tell) : NULL;
    bool started = start(&recorder, error);
    // What was already running is examined, and probed, before the user is told to go ahead.
    if (started && !options->command)
        collect(&recorder, false);
    started = started && (!options->pids || are_names_found(recorder.host, error));
    if (started && !options->command && !options->duration_ns)
        tell(&recorder, "recording; press Ctrl-C to stop");
    bool recorded = started && run(&recorder, error) && are_names_found(recorder.host, error);

    spans_free(recorder.host);
    delays_free(recorder.host);
    host_free(recorder.host);
    translator_free(recorder.translator);
    lock_counts_free(recorder.lock_counts);
    writer_free(recorder.writer);
    probes_free(recorder.probes);
    broker_stop(recorder.broker);
    if (started && recorder.launch.pid)
        tell(&recorder, "recording has stopped; waiting for %s to end", options->command[0]);
    wait_for_command(&recorder);
    if (recorder.signals >= 0) {
        handle_signals(&recorder);
        close(recorder.signals);
        sigprocmask(SIG_SETMASK, &recorder.old_mask, NULL);
    }
    bool is_in_place = trace_file_is_at(&recorder.file, options->output);
    if (!started && is_in_place)
        g_unlink(options->output); // it holds nothing
    bool never_ran = !started && (recorder.launch.status == STATUS_NOT_FOUND ||
                                  recorder.launch.status == STATUS_CANNOT_RUN);
    *result = (struct recording_result){.status = recorded || never_ran ? recorder.launch.status
                                                                        : STATUS_OWN_FAILURE,
                                        .has_trace = started && is_in_place,
                                        .file = recorder.file};
    return recorded;
}
