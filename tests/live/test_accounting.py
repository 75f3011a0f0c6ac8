"""The trace against the kernel's own accounting, against perf, and against its size budget."""

import re

import pytest
from harness import (
    IN_GUEST,
    MS,
    SCALE,
    WORKLOADS,
    in_private_mounts,
    record,
    succeed,
)

RUNNERS = ["first", "second", "third"]
WITH_TRACEFS = in_private_mounts(
    "test -d /sys/kernel/tracing/events || mount -t tracefs tracefs /sys/kernel/tracing"
)


@pytest.fixture(scope="module")
def relay(folder):
    perf = ["perf", "record", "-q", "-N", "-B", "--no-bpf-event", "-k", "CLOCK_MONOTONIC"]
    perf += ["-e", "sched:sched_waking", "-o", "perf.data", "--"]
    return record(folder / "relay.db", *perf, WORKLOADS / "relay", prefix=WITH_TRACEFS)


def switches_before(trace, name, kind, moment):
    query = "SELECT count(*) FROM events WHERE actor_id = ? AND kind = ? AND ts_ns < ?"
    return trace.column(query, trace.actor(name).id, kind, trace.moment(f"{name}.{moment}"))[0]


@pytest.mark.parametrize("name", RUNNERS)
@pytest.mark.parametrize(
    ("counter", "kind"), [("voluntary", "suspend"), ("involuntary", "preempt")]
)
def test_switch_counts_are_the_kernels(relay, name, counter, kind):
    fewest, most = (switches_before(relay, name, kind, moment) for moment in ("before", "after"))
    assert fewest <= relay.measured[f"{name}.{counter}"] <= most


@pytest.mark.parametrize("name", RUNNERS)
def test_run_time_is_the_kernels(relay, name):
    (ran,) = relay.column(
        """SELECT sum(min(end_ns, ?2) - start_ns) FROM nodes
           WHERE actor_id = ?1 AND state = 'running' AND start_ns < ?2""",
        relay.actor(name).id,
        relay.moment(f"{name}.before"),
    )
    # The kernel leaves out what a hypervisor took, which is counted in ticks of 10 ms. It also
    # starts a turn's clock at the wakeup, and waking an idle virtual CPU is slow.
    kernels = relay.measured[f"{name}.ran"]
    margin = max(0.1 * kernels, 3 * SCALE * MS)
    stolen = relay.capture["stolen_ns"] + 10 * MS
    assert kernels - margin - relay.actor(name).ready_ns <= ran <= kernels + margin + stolen


def test_cpu_time_is_that_of_the_running_segments(relay):
    (ran,) = relay.column("SELECT sum(running_ns) FROM actors WHERE kind = 'thread'")
    assert relay.capture["cpu_ns"] == pytest.approx(ran, rel=0.1)


def test_wakers_are_those_that_perf_saw(relay, folder):
    script = succeed("perf", "script", "--ns", "-F", "tid,time,trace", cwd=folder)
    zero = relay.capture["start_monotonic_ns"]
    seen = [
        (int(waker), int(woken), int(seconds + nanoseconds) - zero)
        for waker, seconds, nanoseconds, woken in re.findall(
            r"(\d+) +(\d+)\.(\d{9}):.* pid=(\d+)", script
        )
    ]
    waits = relay.rows(
        """SELECT woken.tid AS woken, waker.tid AS waker, w.start_ns + dur_ns + w.ready_ns AS ran_ns
           FROM waits w JOIN actors woken ON woken.id = actor_id
               LEFT JOIN actors waker ON waker.id = waker_id
           WHERE woken.name IN (?, ?, ?) AND cause = 'pipe'""",
        *RUNNERS,
    )
    assert len(waits) > 300
    for wait in waits:
        wakers = [waker for waker, woken, ns in seen if woken == wait.woken and ns <= wait.ran_ns]
        assert wait.waker == wakers[-1]


def test_a_hand_off_fits_its_budget_with_nothing_lost(folder):
    hand_offs = 20_000 if IN_GUEST else 200_000
    trace = record(folder / "pingpong.db", WORKLOADS / "pingpong", hand_offs // 2)
    assert trace.capture["lost_events"] == 0
    query = "SELECT count(*) FROM messages WHERE bytes = 1 AND sender_id != receiver_id"
    assert trace.column(query) == [hand_offs]
    assert trace.file.stat().st_size / hand_offs <= 190
    assert trace.column("PRAGMA integrity_check") == ["ok"]
    assert 1000 * hand_offs < trace.capture["overhead_ns"] < 5000 * hand_offs
