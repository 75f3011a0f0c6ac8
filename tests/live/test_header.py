"""Programs that announce their tasks through whywait.h."""

import re

import pytest
from harness import (
    ROOT,
    WHYWAIT,
    WORKLOADS,
    Trace,
    between,
    in_sequence,
    is_in,
    length,
    names,
    record,
    run,
    started,
    succeed,
)

FLAGS = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
FAST_CALLS = {"profile", "cart", "stock", "promos"}


@pytest.fixture(scope="module", params=["libuv_tasks", "coroutines"])
def trace(request, folder):
    return record(
        folder / f"{request.param}.db", *in_sequence([WORKLOADS / request.param], ["true"])
    )


def during(trace, steps, service):
    """Services that print at once can hold each other up in the kernel; that is left out."""
    asked, answered = trace.moment(f"{service}.asked"), trace.moment(f"{service}.answered")
    return [step for step in between(steps, asked, answered) if not step.via]


def test_tasks_are_actors(trace):
    checkout, pricing = trace.actor("checkout"), trace.actor("pricing")
    assert (pricing.kind, pricing.runtime, pricing.tid) == ("task", "whywait.h", None)
    assert pricing.parent_id == checkout.id
    assert trace.column("SELECT sum(unknown_ns) FROM actors WHERE kind = 'task'") == [0]


def test_the_fan_out_is_explained_by_task(trace):
    path = trace.path("--actor", "checkout")
    for service in "pricing", "payment", "receipt":
        steps = during(trace, path.steps, service)
        assert names(steps) == {f"{service}-svc"}
        assert {step.serving[0].actor.name for step in steps} == {service}
    assert not names(step for step in path.steps if not step.via) & FAST_CALLS
    assert {branch.name for branch in path.branches if branch.slack_ns} >= FAST_CALLS


def test_the_command_s_path_runs_through_its_tasks(trace):
    assert names(during(trace, trace.path().steps, "pricing")) == {"pricing-svc"}


def test_a_lock_leads_to_its_holder(trace):
    (wait,) = trace.suspensions("waiter")
    assert (wait.cause, wait.waker_id) == ("lock", trace.actor("holder").id)
    longest = max(trace.path("--actor", "waiter").steps, key=lambda step: length([step]))
    assert (longest.actor.name, longest.cause) == ("holder", "timer")
    assert [(via.actor.name, via.cause) for via in longest.via] == [("waiter", "lock")]


def test_an_overdue_timer_leads_to_the_task_that_blocked_the_loop(trace):
    (wait,) = trace.suspensions("ticker")
    assert (wait.cause, wait.due_ns) == ("timer", trace.moment("ticker.due"))
    overdue = max(wait.due_ns, wait.start_ns + wait.dur_ns)
    steps = between(trace.path("--actor", "ticker").steps, overdue, trace.moment("blocker.done"))
    blocking = [step for step in steps if step.actor.name == "blocker"]
    assert length(blocking) > length(steps) / 2
    assert any(is_in(step, "block_the_loop") for step in blocking)
    assert {(step.via[0].actor.name, step.via[0].cause) for step in blocking} == {
        ("ticker", "queue")
    }


def test_a_request_is_stored(trace):
    (request,) = trace.rows("SELECT * FROM requests WHERE connection IS NULL")
    assert (request.name, request.actor_id) == ("POST /checkout", trace.actor("checkout").id)
    assert request.start_ns < trace.moment("pricing.asked")
    assert request.start_ns + request.dur_ns > trace.moment("receipt.answered")


def test_attaching_to_a_stripped_program_finds_its_tasks(folder):
    succeed("strip", WORKLOADS / "coroutines", "-o", folder / "stripped")
    with (
        started(folder / "stripped", "wait") as program,
        started(WHYWAIT, "record", "-o", folder / "attached.db", "-p", program.pid) as recorder,
    ):
        assert "recording" in recorder.stderr.readline()
        output, _ = program.communicate("go")
        errors = recorder.communicate()[1]
    assert (program.returncode, recorder.returncode) == (0, 0), errors
    trace = Trace(folder / "attached.db", output)
    assert names(during(trace, trace.path("--actor", "checkout").steps, "pricing")) == {
        "pricing-svc"
    }


def test_a_program_does_not_wait_for_a_recorder_that_is_gone():
    tracer = ["strace", "-e", "trace=?poll,ppoll", "-E"]
    waits = {
        recorder: run(*tracer, f"WHYWAIT_RECORDER={recorder}", WORKLOADS / "coroutines").stderr
        for recorder in ("/proc/self", "/proc/0")
    }
    millisecond = r"poll\(NULL, 0, (1\)|\{tv_sec=0, tv_nsec=1000000\})"  # arm64 has only ppoll
    assert len(re.findall(millisecond, waits["/proc/self"])) == 500
    assert not re.search(millisecond, waits["/proc/0"])


@pytest.mark.parametrize(
    "flags", [["-std=c89"], ["-std=c89", "-DWHYWAIT_DISABLE"], ["-xc++", "-std=c++98"]]
)
def test_the_header_suits_old_and_strict_builds(flags):
    source = '#include "whywait.h"\nint main(void) { whywait_task_run(""); return 0; }\n'
    command = ["cc", "-xc", *flags, *FLAGS, "-Wno-unused-function", "-pedantic", "-S", "-o-", "-"]
    assert ("nop" in succeed(*command, input=source)) == ("-DWHYWAIT_DISABLE" not in flags)
