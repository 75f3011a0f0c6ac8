"""Waits that look like something that they are not."""

import os
import sys

import pytest
from harness import SOURCES, WORKLOADS, between, names, record, started, succeed


@pytest.fixture(scope="module")
def signalled(folder):
    return record(folder / "signalled.db", WORKLOADS / "signalled")


def steps_during(trace, actor, stretch):
    steps = trace.path("--actor", actor).steps
    return between(steps, trace.moment(f"{stretch}.began"), trace.moment(f"{stretch}.ended"))


def test_an_alarm_is_not_a_lock_s_timeout(signalled):
    waits = [wait for wait in signalled.waits("waiter") if wait.resource == "ledger"]
    assert {wait.cause for wait in waits} == {"lock"}
    assert [wait.context for wait in waits] == ["timer", "timer", "timer", "thread"]
    steps = steps_during(signalled, "waiter", "holder")
    assert names(steps) == {"signalled"}
    assert {step.via[0].resource for step in steps} == {"ledger"}


def test_a_stopped_process_leads_to_whoever_continued_it(signalled):
    assert names(steps_during(signalled, "stopped", "continuer")) == {"signalled"}


def test_a_timerfd_is_not_poll_s_timeout(signalled):
    (wait,) = (wait for wait in signalled.waits("stopped") if wait.syscall in ("poll", "ppoll"))
    assert (wait.cause, wait.resource) == ("timer", "timerfd")


def test_getting_a_future_is_a_join_not_a_lock(folder):
    succeed("c++", "-O1", "-pthread", SOURCES / "futures.cpp", "-o", folder / "futures")
    trace = record(folder / "futures.db", folder / "futures")
    longest = max(trace.waits("futures"), key=lambda wait: wait.dur_ns)
    assert (longest.cause, longest.waker_id) == ("join", trace.actor("second").id)


def test_a_ready_thread_is_not_blamed_on_the_outsider_that_ran_last(folder):
    on_one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))]
    script = "open('/proc/self/comm', 'w').write('{}'); print(flush=True)\nwhile 1: {}"
    hog = script.format("hog", "pass")
    blip = "import time; " + script.format("blip", "time.sleep(0.001)")
    work = "import time\nwhile time.process_time() < 0.3: pass"
    with (
        started(*on_one_cpu, sys.executable, "-Sc", hog) as first,
        started(*on_one_cpu, sys.executable, "-Sc", blip) as second,
    ):
        assert first.stdout.readline() and second.stdout.readline()
        trace = record(folder / "rivals.db", *on_one_cpu, sys.executable, "-Sc", work)
    blamed = {}
    for step in trace.path().steps:
        for rival in getattr(step, "behind", [])[:1]:
            blamed[rival.name] = blamed.get(rival.name, 0) + step.end_ns - step.start_ns
    assert blamed.get("blip", 0) < sum(blamed.values()) / 4
