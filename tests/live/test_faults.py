"""The recorder among awkward programs, and on a machine that is short of something."""

import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import (
    PATIENCE_S,
    WHYWAIT,
    WORKLOADS,
    Trace,
    in_private_mounts,
    is_in,
    length,
    record,
    run,
    started,
    succeed,
    wait_until,
)

LIFECYCLES = WORKLOADS / "lifecycles"
OWN_PIDS = ["unshare", "--pid", "--fork", "--mount-proc"]
# Many hand-offs, and then a last word.
CHATTY = [
    "/bin/sh",
    "-c",
    "dd if=/dev/zero bs=1 count=200000 status=none | cat >/dev/null; echo end",
]


def test_max_size_stops_the_recording_and_spares_the_program(folder):
    trace = record(folder / "capped.db", *CHATTY, flags=["--max-size", "2 MB"])
    assert trace.output == "end\n"
    assert "reached --max-size" in trace.errors
    assert "(until recording stopped) took" in trace.errors
    assert "reached --max-size" in succeed(WHYWAIT, "report", trace.file)
    assert 200_000 < trace.file.stat().st_size <= 2 << 20


MANY_POLLS = """
import asyncio, os, signal
async def main():
    os.kill(os.getppid(), signal.SIGSTOP)
    for _ in range(20_000):
        await asyncio.sleep(0)
    os.kill(os.getppid(), signal.SIGCONT)
asyncio.run(main())
"""


def test_max_size_holds_when_the_recorder_has_fallen_behind(folder):
    command = [sys.executable, "-c", MANY_POLLS]
    flags = ["--max-size", "1M", "--sample-hz", "0"]
    trace = record(folder / "behind.db", *command, flags=flags)
    assert "reached --max-size" in trace.errors
    assert trace.file.stat().st_size <= 1 << 20


def test_a_full_disk_stops_the_recording_and_what_was_written_opens(folder):
    disk, copy = folder / "disk", folder / "rescued"
    disk.mkdir()
    script = f'"$@"; status=$?; cp -r {disk} {copy}; exit $status'
    prefix = [
        *in_private_mounts(f"mount -t tmpfs -o size=2m none {disk}"),
        "sh",
        "-c",
        script,
        "sh",
    ]
    slow_start = [*CHATTY[:2], f"sleep 0.7; {CHATTY[2]}"]
    result = run(*prefix, WHYWAIT, "record", "-o", disk / "full.db", "--", *slow_start)
    assert (result.returncode, result.stdout) == (125, "end\n")
    assert "recording stopped" in result.stderr and "full" in result.stderr
    assert "has what was recorded" in result.stderr
    assert "its end is missing" in succeed(WHYWAIT, "report", copy / "full.db")


def test_the_death_of_the_privileged_helper_is_told(folder):
    script = "for k in $(cat /proc/$PPID/task/$PPID/children); do [ $k = $$ ] || kill -9 $k; done"
    trace = record(folder / "helpless.db", "sh", "-c", f"{script}; sleep 0.2")
    assert "helper was killed" in succeed(WHYWAIT, "report", trace.file)


def test_a_run_goes_on_through_an_exec_from_another_thread(folder):
    trace = record(folder / "exec.db", LIFECYCLES, "exec_from_thread")
    steps = trace.path().steps
    assert length(step for step in steps if is_in(step, "successor")) > length(steps) / 3
    assert length(step for step in steps if step.state == "unknown") == 0
    assert "recording stopped" not in trace.errors
    successor = trace.actor("successor")
    assert successor.tid == successor.pid


def test_every_process_of_a_storm_is_seen_whole(folder):
    trace = record(folder / "storm.db", LIFECYCLES, "storm")
    query = "SELECT count(*) FROM actors WHERE name = 'mayfly' AND exit_status = 0 AND parent_id"
    assert (trace.column(query), trace.capture["lost_events"]) == ([1000], 0)


@pytest.mark.parametrize("where", ["target", "recorder"])
def test_a_pid_namespace_holds_either_side_and_pids_may_be_reused(folder, where):
    if where == "target":
        trace = record(folder / "inside.db", *OWN_PIDS, LIFECYCLES, "reuse_pids")
    else:
        # The recorder's own pids are few there, and the same three times for each namesake.
        script = (
            'for i in 1 2 3; do echo 99 >/proc/sys/kernel/ns_last_pid; "$0" namesake 10; done; :'
        )
        trace = record(folder / "both.db", "sh", "-c", script, WORKLOADS / "job", prefix=OWN_PIDS)
        assert set(trace.column("SELECT pid FROM actors WHERE name = 'namesake'")) == {100}
    namesakes = set(trace.column("SELECT id FROM actors WHERE name = 'namesake'"))
    sleepers = [step for step in trace.path().steps if step.cause == "timer"]
    assert len(namesakes) == 3
    assert namesakes <= {step.actor.id for step in sleepers}
    assert all(any(frame.file for frame in step.stack) for step in sleepers)


def test_a_daemon_outlives_its_launcher_and_the_recording(folder):
    path = folder / "daemon.db"
    with started(WHYWAIT, "record", "-o", path, "--", LIFECYCLES, "daemon") as recorder:
        assert recorder.wait(PATIENCE_S) == 0
        recorder.stdin.close()
        assert recorder.stdout.readline() == "daemon.alive 1\n"
    assert Trace(path).waits("daemon")[-1].ended == 0


def test_a_deleted_program_still_has_its_names(folder):
    copy, path = shutil.copy(LIFECYCLES, folder / "doomed"), folder / "deleted.db"
    with started(copy, "deleted") as program:
        program.stdout.readline()
        wait_until(lambda: ") S " in Path(f"/proc/{program.pid}/stat").read_text())
        succeed(WHYWAIT, "record", "-o", path, "-p", program.pid, "--duration", "100 ms")
    trace = Trace(path)
    assert "after_deletion" in trace.functions(trace.waits("doomed")[0].stack_id)


def test_capabilities_are_enough_without_root(folder):
    home = folder / "with spaces"
    home.mkdir()
    os.chown(home, 65534, 65534)
    tools = [shutil.copy(program, home) for program in (WHYWAIT, WORKLOADS / "job")]
    needed = "+bpf,+perfmon"
    user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    user += [f"--inh-caps={needed}", f"--ambient-caps={needed}"]
    script = 'grep CapEff /proc/$PPID/status; "$0" napper 20'
    result = run(*user, tools[0], "record", "--", "sh", "-c", script, tools[1], cwd=home)
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[:2] == ["CapEff:", "0" * 16]
    trace = Trace(home / "trace.db")
    (nap,) = (wait for wait in trace.waits("napper") if wait.cause == "timer")
    assert "main" in trace.functions(nap.stack_id)
    assert trace.file.stat().st_mode & 0o777 == 0o600


def expect(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], PATIENCE_S)[0], seen
        seen += os.read(terminal, 1)


def converse_with_a_shell(*turns):
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    shell = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
    with subprocess.Popen(shell, **streams, env=os.environ | {"PS1": "ready>"}) as bash:
        try:
            for typed, shown in turns:
                os.write(terminal, typed.encode())
                expect(terminal, shown)
        finally:
            bash.send_signal(signal.SIGHUP)
            os.close(terminal)
            os.close(other_end)


def test_an_interactive_program_can_be_suspended_resumed_and_interrupted(folder):
    path = folder / "interactive.db"
    converse_with_a_shell(
        (f"{WHYWAIT} record -o {path} -- tr a-z A-Z\n", b"\n"),
        ("first\n", b"FIRST"),
        ("\x1a", b"ready>"),
        ("fg\n", b"tr a-z"),
        ("second\n", b"SECOND"),
        ("\x03", b"whywait serve"),
        ("echo status=$?\n", b"status=130"),
    )
    assert Trace(path).capture["complete"] == 1
    assert "helper was killed" not in succeed(WHYWAIT, "report", path)


@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'kill -TSTP $$; head -1 | tr a-z A-Z'",
        "bash --norc -ic 'suspend; head -1 | tr a-z A-Z'",
    ],
    ids=["as a pager does", "in its own process group"],
)
def test_a_program_that_suspends_itself_gives_the_terminal_back(folder, command):
    path = folder / "suspended.db"
    converse_with_a_shell(
        (f"{WHYWAIT} record -o {path} -- {command}\n", b"Stopped"),
        ("fg\n", b"ready>"),
        ("resumed\n", b"RESUMED"),
        ("", b"whywait serve"),
    )
    assert Trace(path).capture["complete"] == 1


@contextmanager
def recording_on_a_terminal(path, *arguments):
    """While the terminal's output is held, the recorder stays at its next line of progress."""
    terminal, other_end = pty.openpty()

    def hold(held):
        termios.tcflow(other_end, termios.TCOOFF if held else termios.TCOON)

    with subprocess.Popen(
        [WHYWAIT, "record", "-o", path, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=other_end,
        env=os.environ | {"TERM": "xterm", "WHYWAIT_PROGRESS_MS": "0"},
    ) as recorder:
        try:
            yield recorder, terminal, hold
        finally:
            recorder.kill()
            os.close(terminal)
            os.close(other_end)


def test_an_interrupted_search_for_lines_loses_only_lines(tmp_path):
    path = tmp_path / "trace.db"
    command = ["sh", "-c", '"$0" napper 20 >/dev/null; echo; read go', WORKLOADS / "job"]
    complete = "select value from capture where key = 'complete'"
    with recording_on_a_terminal(path, "--", *command) as (recorder, terminal, hold):
        recorder.stdout.readline()
        hold(True)
        recorder.stdin.close()
        wait_until(lambda: run("sqlite3", "-readonly", path, complete).stdout == "1\n")
        recorder.terminate()
        hold(False)
        for text in b"looking up source lines", b"was interrupted", b"whywait serve":
            expect(terminal, text)
        assert recorder.wait(PATIENCE_S) == 1  # that of `read`
    trace = Trace(path)
    (nap,) = (wait for wait in trace.waits("napper") if wait.cause == "timer")
    (main,) = (frame for frame in trace.frames(nap.stack_id) if frame.function == "main")
    assert main.line is None
    assert "source lines was interrupted" in succeed(WHYWAIT, "report", path)


def test_an_interrupted_finish_leaves_a_trace_that_opens(tmp_path):
    path = tmp_path / "trace.db"
    with recording_on_a_terminal(path, "-d", "50ms", "--", "cat") as (recorder, terminal, hold):
        expect(terminal, b"waiting for cat to end\r\n")
        hold(True)
        recorder.stdin.close()
        wait_until(lambda: list(tmp_path.glob("trace.db.??????")))
        recorder.terminate()
        hold(False)
        expect(terminal, b"is recorded but not finished")
        assert recorder.wait(PATIENCE_S) == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [path]
    facts = "select key, value from capture where key in ('complete', 'finished')"
    assert succeed("sqlite3", path, facts) == "complete|1\n"
    assert "cat" in succeed(WHYWAIT, "sql", path, "select name from actors").split()


def test_a_killed_recorders_trace_can_be_finished_for_good(tmp_path):
    path = tmp_path / "trace.db"
    query = "select name from actors"
    with started(WHYWAIT, "record", "-o", path, "--", "cat") as recorder:
        wait_until(lambda: "cat" in run(WHYWAIT, "sql", path, query).stdout)
        assert "still recording" in run(WHYWAIT, "finish", path).stderr
        recorder.kill()
        recorder.wait()
    succeed(WHYWAIT, "finish", path)
    assert list(tmp_path.iterdir()) == [path]
    trace = Trace(path)
    assert (trace.capture["complete"], trace.column(query)) == (0, ["cat"])
    assert path.stat().st_mode & 0o777 == 0o600
