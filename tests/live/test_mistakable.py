"""Waits that look like something that they are not."""

import os

import pytest
from harness import WORKLOADS, between, names, record, started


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
    trace = record(folder / "futures.db", WORKLOADS / "futures")
    longest = max(trace.waits("futures"), key=lambda wait: wait.dur_ns)
    assert (longest.cause, longest.waker_id) == ("join", trace.actor("second").id)


def test_a_ready_thread_is_not_blamed_on_the_outsider_that_ran_last(folder):
    rival = ["taskset", "-c", min(os.sched_getaffinity(0)), WORKLOADS / "rival"]
    with started(*rival, "hog") as hog, started(*rival, "blip") as blip:
        assert hog.stdout.readline() and blip.stdout.readline()
        trace = record(folder / "rivals.db", *rival, "worker")
    blamed = {}
    for step in trace.path().steps:
        for first in getattr(step, "behind", [])[:1]:
            blamed[first.name] = blamed.get(first.name, 0) + step.end_ns - step.start_ns
    assert blamed.get("blip", 0) < sum(blamed.values()) / 4
