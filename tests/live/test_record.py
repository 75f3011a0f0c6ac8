"""`record` as a wrapper: the command must not notice it, and each failure gets one message."""

import json
import os
import pwd
import signal
import subprocess
import sys

import pytest
from harness import WHYWAIT, WORKLOADS, Trace, in_private_mounts, record, run, started, succeed

NOBODY = pwd.getpwnam("nobody")
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
WITHOUT_BTF = in_private_mounts("mount -t tmpfs tmpfs /sys/kernel/btf")
DESCRIBE_SELF = """
    cat; echo to-errors >&2; ls /proc/self/fd; umask; env
    grep -E '^(Sig(Blk|Ign)|Cpus_allowed|NoNewPrivs|Cap...):' /proc/self/status
    cat /proc/self/limits; cut -d' ' -f18,19,41 /proc/self/stat; exit 42
"""


def inherit_oddities():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])


def only_message(result):
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def test_the_command_inherits_just_what_it_would_have(folder):
    with open(os.devnull) as extra:
        options = {"input": "typed\n", "pass_fds": [extra.fileno()], "preexec_fn": inherit_oddities}
        bare = run("sh", "-c", DESCRIBE_SELF, cwd=folder, **options)
        trace = record(folder / "inherited.db", "sh", "-c", DESCRIBE_SELF, status=42, **options)
    assert trace.output.startswith("typed\n")
    for_runtimes = ("WHYWAIT_RECORDER=", "PYTHONPATH=", "NODE_OPTIONS=", "ERL_AFLAGS=")
    traced, untraced = (
        sorted(line for line in output.splitlines() if not line.startswith(for_runtimes))
        for output in (trace.output, bare.stdout)
    )
    assert traced == untraced
    assert trace.errors.startswith("to-errors\n")
    assert "whywait" not in trace.column("SELECT name FROM actors")


def test_under_sudo_the_command_and_the_trace_are_the_users(folder):
    home = folder / "home"
    home.mkdir()
    os.chown(home, NOBODY.pw_uid, NOBODY.pw_gid)
    (home / "trace.db").write_text("an earlier trace")
    sudo = {**os.environ, "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}
    script = "id -u; id -G; grep CapEff /proc/self/status; sleep 0.1"
    trace = record(home / "trace.db", "sh", "-c", script, env=sudo)
    assert trace.output.split() == [sudo["SUDO_UID"], sudo["SUDO_GID"], "CapEff:", "0" * 16]
    assert trace.file.stat().st_uid == NOBODY.pw_uid
    (wait,) = (wait for wait in trace.waits("sleep") if wait.cause == "timer")
    assert any("nanosleep" in (name or "") for name in trace.functions(wait.stack_id))
    assert sorted(path.name for path in home.iterdir()) == ["trace.db", "trace.db.1"]
    assert (home / "trace.db.1").read_text() == "an earlier trace"


def test_a_signal_reaches_the_command_and_becomes_the_status(folder):
    path = folder / "terminated.db"
    with started(WHYWAIT, "record", "-o", path, "--", WORKLOADS / "stuck") as recorder:
        recorder.stdout.readline()
        recorder.terminate()
        assert recorder.wait() == 128 + signal.SIGTERM
    assert Trace(path).actor("stuck").exit_status == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("prefix", "command", "status", "message"),
    [
        ([], "no-such-command", 127, "no-such-command: command not found"),
        ([], "/etc/passwd", 126, "cannot run /etc/passwd: Permission denied"),
        (WITHOUT_CAPABILITIES, "echo", 125, "recording needs root privileges"),
        (WITHOUT_BTF, "echo", 125, "BTF type information"),
    ],
    ids=["not found", "not executable", "no privileges", "no BTF"],
)
def test_a_failure_gets_one_message_and_changes_nothing(tmp_path, prefix, command, status, message):
    earlier = tmp_path / "trace.db"
    earlier.write_text("an earlier trace")
    result = run(*prefix, WHYWAIT, "record", "--", command, cwd=tmp_path)
    assert result.returncode == status
    assert message in only_message(result)
    assert list(tmp_path.iterdir()) == [earlier]
    assert earlier.read_text() == "an earlier trace"


def test_the_command_does_not_run_if_the_trace_cannot_be_written(folder):
    result = run(WHYWAIT, "record", "-o", folder / "missing/trace.db", "--", "echo", "ran")
    assert result.returncode == 125
    assert "missing/trace.db: No such file" in only_message(result)


def test_a_trace_that_is_being_recorded_is_not_taken_over(tmp_path):
    second = [WHYWAIT, "record", "--", "echo", "ran"]
    trace = record(tmp_path / "trace.db", *second, status=125)
    assert trace.output == ""
    assert "another whywait is still recording to trace.db" in trace.errors
    assert trace.capture["complete"] == 1
    assert list(tmp_path.iterdir()) == [trace.file]


def test_a_command_that_replaces_the_trace_keeps_its_own_file(tmp_path):
    script = "rm trace.db*; echo mine >trace.db"
    result = run(WHYWAIT, "record", "--", "sh", "-c", script, cwd=tmp_path)
    assert result.returncode == 125
    assert "trace.db was moved or deleted" in result.stderr.splitlines()[-1]
    assert (tmp_path / "trace.db").read_text() == "mine\n"


def test_closed_streams_stay_closed_and_do_no_harm(tmp_path):
    path = tmp_path / "trace.db"
    path.write_text("an earlier trace, whose move is announced")
    closing = ["sh", "-c", 'exec "$@" <&- 2>&-', "sh"]
    script = "test -e /proc/$$/fd/0 || test -e /proc/$$/fd/2 || echo closed"
    assert record(path, "sh", "-c", script, prefix=closing).output == "closed\n"


def test_under_nohup_a_hangup_does_not_stop_an_attached_capture(tmp_path):
    path = tmp_path / "trace.db"
    with (
        started("cat") as program,
        started("nohup", WHYWAIT, "record", "-o", path, "-p", program.pid) as recorder,
    ):
        assert "press Ctrl-C" in recorder.stderr.readline()
        recorder.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            recorder.wait(0.5)
        program.stdin.close()
        assert recorder.wait() == 0
    assert Trace(path).actor("cat").exit_status == 0


# The two neither load files nor exit together, where a kernel lock could put both on the path.
TICKER = """
import os, time
if os.fork():
    os.read(0, 1)
    os._exit(0)
for _ in range(1000):
    time.sleep(0.0001)
print(flush=True)
time.sleep(0.3)
"""


def test_a_busy_side_branch_is_described_by_a_stated_part_of_its_life(folder):
    command = [sys.executable, "-Sc", TICKER]
    with started(WHYWAIT, "record", "-o", folder / "ticker.db", "--", *command) as recorder:
        recorder.stdout.readline()
        assert ", and in its last " in recorder.communicate("")[1]


def test_doctor_approves_this_machine_and_looks_at_a_process():
    with started(WORKLOADS / "stuck") as process:
        verdict = succeed(WHYWAIT, "doctor", "-p", process.pid)
    assert "functions, files and lines" in verdict
    assert "/proc/kallsyms is readable" in verdict
    assert "whywait can record here" in verdict


@pytest.mark.parametrize(
    ("prefix", "topic"), [(WITHOUT_CAPABILITIES, "privileges"), (WITHOUT_BTF, "BTF")]
)
def test_doctor_says_what_is_missing_and_how_to_fix_it(prefix, topic):
    result = run(*prefix, WHYWAIT, "doctor")
    assert result.returncode == 1
    missing = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("MISSING")]
    assert missing == [topic]
    assert "To fix:" in result.stdout


def test_what_a_shell_did_before_its_exec_is_told_apart(folder):
    def longest_line(script):
        trace = record(folder / "exec.db", "bash", "-c", script)
        chain = json.loads(succeed(WHYWAIT, "report", trace.file, "--json"))["chain"]
        return max(chain, key=lambda line: line["dur_ns"])["text"]

    shell = longest_line("read -t 0.5 <> <(:); exec sleep 0")
    assert shell.startswith("sleep ") and "before an exec" in shell
    assert "before an exec" not in longest_line("exec sleep 0.5")
