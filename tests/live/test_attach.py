"""Attaching to what is already running."""

import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import MS, SCALE, WHYWAIT, WORKLOADS, Trace, run, started, succeed


@contextmanager
def stuck_process():
    with started(WORKLOADS / "stuck") as process:
        assert process.stdout.readline() == "stuck.ready 1\n"
        yield process


@contextmanager
def recording(path, *target):
    with started(WHYWAIT, "record", "-o", path, *target) as recorder:
        assert "press Ctrl-C" in recorder.stderr.readline()
        yield recorder


def finish(recorder, path):
    _, errors = recorder.communicate()
    assert recorder.returncode == 0, errors
    return Trace(path)


def release(process):
    process.communicate("\n")
    assert process.returncode == 0


def test_a_wait_that_outlasts_the_capture_has_its_stack(folder):
    path, duration_ms = folder / "stuck.db", 300 * SCALE
    with stuck_process() as process:
        succeed(WHYWAIT, "record", "-o", path, "-p", process.pid, "--duration", f"{duration_ms}ms")
        release(process)
    trace = Trace(path)
    assert trace.capture["duration_ns"] >= duration_ms * MS
    assert sorted(trace.column("SELECT name FROM actors")) == ["stuck", "ticker"]
    assert trace.actor("stuck").command == str(WORKLOADS / "stuck")
    (wait,) = trace.waits("stuck")
    assert (wait.cause, wait.began, wait.ended) == ("pipe", 0, 0)
    assert {"await_input", "main"} <= set(trace.functions(wait.stack_id))
    assert {wait.cause for wait in trace.waits("ticker")} == {"timer"}


def test_new_children_are_followed_until_the_process_ends(folder):
    path = folder / "ending.db"
    with stuck_process() as process, recording(path, "-p", process.pid) as recorder:
        release(process)
        trace = finish(recorder, path)
    assert trace.actor("latecomer").parent_id == trace.actor("stuck").id
    wait = trace.waits("stuck")[0]
    assert (wait.began, wait.ended, wait.waker_id) == (0, 1, None)
    assert trace.column("SELECT in_kernel FROM outsiders WHERE id = ?", wait.outsider_id) == [0]


def test_an_interrupt_ends_the_capture_and_spares_the_process(folder):
    path = folder / "interrupted.db"
    with stuck_process() as process, recording(path, "-p", process.pid) as recorder:
        recorder.send_signal(signal.SIGINT)
        assert finish(recorder, path).capture["complete"] == 1
        release(process)


def test_a_missing_process_is_named(folder):
    result = run(WHYWAIT, "record", "-o", folder / "none.db", "-p", 2**22 + 1)
    assert result.returncode == 125
    assert f"there is no process {2**22 + 1}" in result.stderr


@pytest.mark.whole_system
def test_a_cgroup_covers_its_members_and_those_who_join(folder):
    path, group = folder / "cgroup.db", Path("/sys/fs/cgroup") / folder.name
    group.mkdir()
    with stuck_process() as member, stuck_process() as joiner, stuck_process() as other:
        (group / "cgroup.procs").write_text(str(member.pid))
        with recording(path, "--cgroup", group) as recorder:
            (group / "cgroup.procs").write_text(str(joiner.pid))
            for process in (member, joiner, other):
                release(process)
            recorder.send_signal(signal.SIGINT)
            trace = finish(recorder, path)
    group.rmdir()
    pids = trace.column("SELECT pid FROM actors WHERE name = 'stuck'")
    assert sorted(pids) == sorted([member.pid, joiner.pid])
    assert len(trace.rows("SELECT * FROM actors WHERE name = 'latecomer'")) == 2


@pytest.mark.whole_system
def test_everything_is_covered_but_the_recorder(folder):
    path = folder / "all.db"
    with stuck_process() as process, recording(path, "-a") as recorder:
        release(process)
        succeed(WORKLOADS / "job", "newcomer", 10)
        recorder.send_signal(signal.SIGINT)
        trace = finish(recorder, path)
    names = set(trace.column("SELECT name FROM actors"))
    assert {"stuck", "ticker", "latecomer", "newcomer"} <= names
    assert "whywait" not in names
    assert "timer" in {wait.cause for wait in trace.waits("newcomer")}
