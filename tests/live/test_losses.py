"""What is left when the recorder falls behind, or dies."""

import ctypes
import os
import platform
import re
import select
import signal
import struct
from pathlib import Path

from harness import WHYWAIT, WORKLOADS, Trace, between, run, started, succeed, wait_until


def test_lost_events_are_counted_timed_and_unknown(folder):
    path = folder / "lossy.db"
    script = f"echo; read go; {WORKLOADS / 'pingpong'} 3000; read go; sleep 0.1"
    flags = ["-o", path, "--buffer-size", "64K"]
    with started(WHYWAIT, "record", *flags, "--", "sh", "-c", script) as recorder:
        recorder.stdout.readline()
        # A stopped recorder is sure to fall behind.
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        output = recorder.stdout.readline() + recorder.stdout.readline()
        recorder.send_signal(signal.SIGCONT)
        _, errors = recorder.communicate("\n")
    assert recorder.returncode == 0, errors
    trace = Trace(path, output)
    gaps = trace.rows("SELECT * FROM gaps")
    assert trace.capture["lost_events"] == sum(gap.lost_events for gap in gaps) > 3000
    assert "lost" in errors
    end = trace.moment("rally.end")
    assert any(gap.start_ns < end < gap.end_ns for gap in gaps)
    assert [step.state for step in between(trace.path().steps, end, end + 1)] == ["unknown"]
    crossing = """SELECT e.* FROM edges e JOIN nodes n ON n.id = e.to_id JOIN gaps g
                  WHERE kind != 'sequence' AND ts_ns < g.start_ns AND n.start_ns > g.end_ns"""
    assert trace.rows(crossing) == []


def test_a_program_whose_exec_was_lost_still_gets_its_names(folder):
    path = folder / "recovered.db"
    successor = "bash -c 'echo; while true; do sleep 0.1; done'"
    script = f"echo; read go; {WORKLOADS / 'pingpong'} 3000 >/dev/null; exec {successor}"
    flags = ["-o", path, "--buffer-size", "64K", "--sample-hz", "0"]
    named = "SELECT count(*) > 0 AS found FROM stacks WHERE function = 'execute_command'"
    with started(WHYWAIT, "record", *flags, "--", "sh", "-c", script) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGCONT)
        try:
            wait_until(lambda: "1" in run(WHYWAIT, "sql", path, named, "--csv").stdout)
        finally:
            recorder.terminate()
        recorder.communicate()
    trace = Trace(path)
    assert trace.capture["lost_events"] > 0
    assert trace.column("SELECT command FROM actors WHERE parent_id IS NULL")[0] == successor


def programs_of(pid):
    """The ids of the kernel programs that a process holds."""
    details = "".join(file.read_text() for file in Path(f"/proc/{pid}/fdinfo").iterdir())
    return {int(number) for number in re.findall(r"^prog_id:\s*(\d+)", details, re.MULTILINE)}


def is_loaded(program):
    bpf, get_by_id = {"x86_64": 321, "aarch64": 280}[platform.machine()], 13
    descriptor = ctypes.CDLL(None).syscall(bpf, get_by_id, struct.pack("III", program, 0, 0), 12)
    if descriptor >= 0:
        os.close(descriptor)
    return descriptor >= 0


def test_a_killed_recorder_leaves_nothing_attached_or_running(folder):
    command = ["sh", "-c", "echo $$; read go; echo alive"]
    with started(WHYWAIT, "record", "-o", folder / "gone.db", "--", *command) as recorder:
        shell = recorder.stdout.readline().strip()
        # While it is stopped, its descriptors stay as they are.
        recorder.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, recorder.pid, os.WSTOPPED)
        programs = programs_of(recorder.pid)
        assert programs and all(map(is_loaded, programs))
        children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children")
        (broker,) = set(children.read_text().split()) - {shell}
        ended = os.pidfd_open(int(broker))
        recorder.kill()
        wait_until(lambda: select.select([ended], [], [], 0)[0])
        os.close(ended)
        wait_until(lambda: not any(map(is_loaded, programs)))
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.read() == "alive\n"


def test_a_killed_recorder_leaves_a_trace_and_a_running_program(folder):
    path = folder / "killed.db"
    sleeps = "SELECT count(*) > 3 AS enough FROM waits WHERE cause = 'timer'"
    with started(WHYWAIT, "record", "-o", path, "--", WORKLOADS / "stuck") as recorder:
        recorder.stdout.readline()
        wait_until(lambda: "1" in run(WHYWAIT, "sql", path, sleeps, "--csv").stdout)
        recorder.kill()
        recorder.wait()
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.read() == ""
    assert "1" in succeed(WHYWAIT, "sql", path, sleeps, "--csv")
    complete = "SELECT value FROM capture WHERE key = 'complete'"
    assert succeed(WHYWAIT, "sql", path, complete, "--csv").split() == ["value", "0"]
    assert "await_input" in succeed(WHYWAIT, "report", path, "--actor", "stuck")
