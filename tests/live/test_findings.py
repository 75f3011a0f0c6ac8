"""Stalls with a known cause. Broken, the first finding names it; fixed, that finding is gone.

Other programs may keep a workload from its CPU. Saying so is right, so `cpu-starved` is set aside.
"""

import functools
import json
import os
import re
import runpy
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import IN_GUEST, MS, SOURCES, WHYWAIT, WORKLOADS, length, record, succeed

STALL = WORKLOADS / "stall"
COMPUTING = {"cpu_starved", "hot_mutex", "one_arena", "thundering_herd"}
tokio_program = runpy.run_path(SOURCES / "tokio/build.py")["program"]


def command_for(scene, mode):
    runtime, _, name = scene.rpartition(":")
    if runtime == "tokio":
        return [tokio_program("lines"), name, "multi", mode]
    if runtime == "python":
        return [sys.executable, SOURCES / "stalls/stalls.py", name, mode]
    return [STALL, name, mode]


def with_report(trace):
    text = succeed(WHYWAIT, "report", trace.file, "--json")
    trace.report = json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
    trace.findings = [found for found in trace.report.findings if found.kind != "cpu-starved"]
    trace.kinds = [found.kind for found in trace.findings]
    assert trace.report.unknown_ns < 0.02 * trace.report.duration_ns
    return trace


@pytest.fixture(scope="module")
def play(folder):
    @functools.cache
    def once(scene, mode="broken"):
        # A run that other programs kept from its CPU for much of the time did not play its scene.
        for _ in range(1 if scene in COMPUTING or scene.startswith("python:") else 4):
            trace = with_report(record(folder / f"{scene} {mode}.db", *command_for(scene, mode)))
            if trace.report.ready_ns < max(0.4 * trace.report.duration_ns, 60 * MS):
                break
        return trace

    return once


# The scene, its kind of finding, what the text must say, and a function on the culprit's stack.
STALLS = [
    ("serial_calls", "serial-calls", r"made 5 calls .* on 5 connections", "call"),
    ("worker_pool", "pool-exhausted", r"calls .* by 8 threads such as worker", "call"),
    ("semaphore_pool", "pool-exhausted", r"queued .* at permits in call_with_permit", "call"),
    ("connection_pool", "pool-exhausted", r"at connection_returned in check_out", "call"),
    ("straggler", "straggler", r"^worker went on alone", "call"),
    ("busy_server", "mailbox-backlog", r"from caller.* reader registry", "query_database"),
    ("delayed_ack", "delayed-ack", r"Nagle.* [3-6] stalls", "send_header_then_body"),
    ("back_pressure", "back-pressure", r"in write_log .* reader shipper", "ship_logs"),
    ("thundering_herd", "thundering-herd", r"producer signalled item_added", "publish_item"),
    ("hot_mutex", "lock-contention", r"lock counter_lock in update_counters", None),
    ("one_arena", "lock-contention", r"lock main_arena", None),
    ("held_across_call", "lock-held-across-wait", r"cache_lock.* refresher", "fetch_prices"),
    ("long_reader", "lock-held-across-wait", r"table_lock.* holder exporter", "export_table"),
    ("python:blocked_ticker", "blocked-loop", r"^reload .* ticker was ready", "read_settings"),
    ("python:small_executor", "pool-exhausted", r"queued .* Ahead of it, resize_", "resize_image"),
    ("python:semaphore", "pool-exhausted", r"queued .* at asyncio.Semaphore .* in fetch", "fetch"),
    ("python:locked", "lock-held-across-wait", r"asyncio.Lock .* holder fetch .*slept", "fetch"),
    ("python:gil", "gil", r"waits, for the GIL", None),
    ("tokio:blocked-ticker", "blocked-loop", r"build_report .*crunch_numbers.*ticker was", None),
    ("tokio:wake-then-spin", "blocked-loop", r"wake_then_spin .*answer was ready", None),
    ("tokio:small-pool", "pool-exhausted", r"queued .* then ran .*resize_image \(stalls.rs", None),
]
SCENES = [stall[0] for stall in STALLS]


@pytest.mark.parametrize(("scene", "kind", "pattern", "function"), STALLS, ids=SCENES)
def test_the_first_finding_names_the_cause(play, scene, kind, pattern, function):
    trace = play(scene)
    assert trace.kinds[:1] == [kind], trace.errors
    first = trace.findings[0]
    assert re.search(pattern, first.text), trace.errors
    assert not function or function in [frame.function for frame in first.stack], trace.errors


@pytest.mark.parametrize(("scene", "kind"), [stall[:2] for stall in STALLS], ids=SCENES)
def test_the_fix_removes_the_finding(play, scene, kind):
    trace = play(scene, "fixed")
    # Whoever is preempted at a lock of the interpreter or of libc does hold up the rest.
    blamed = [f for f in trace.findings if f.kind == kind and "for a CPU" not in f.text]
    assert not blamed, trace.errors


@pytest.mark.parametrize("scene", ["serial_calls", "delayed_ack", "thundering_herd"])
def test_a_suggested_command_works_when_pasted(play, scene):
    trace = play(scene)
    commands = re.findall(r"^ +See: (whywait .*)$", trace.errors, re.MULTILINE)
    assert len(commands) == len(trace.report.findings)
    for command, finding in zip(commands, trace.report.findings, strict=True):
        evidence = finding.evidence
        assert shlex.split(command)[1:] == [evidence.command, str(trace.file), *evidence.arguments]
        search_path = f"{WHYWAIT.parent}:{os.environ['PATH']}"
        shown = succeed("sh", "-c", command, env={**os.environ, "PATH": search_path})
        assert len(shown.splitlines()) > 3


def test_a_ticker_off_the_path_is_named_with_its_delay(play):
    trace = play("python:blocked_ticker")
    found = trace.findings[0]
    assert found.beside
    assert (found.subject.actor.name, found.culprit.name) == ("ticker", "reload")
    assert 0.5 < found.cost_ns / trace.measured["ticker.late"] < 1.5
    steps = trace.path(*found.evidence.arguments).steps
    assert length(step for step in steps if step.actor.name == "reload") > 0.8 * found.cost_ns


def test_costs_agree_with_the_programs_own_clocks(play):
    calls, batch = play("serial_calls"), play("straggler")
    assert 0.5 * 88 * MS < calls.findings[0].cost_ns <= 1.5 * calls.measured["calls.saving"]
    assert 0.7 < batch.findings[0].cost_ns / batch.measured["job.alone"] < 1.3


def test_a_batch_has_a_cold_start_a_steady_state_and_a_tail(play):
    trace = play("worker_pool")
    (batch,) = trace.report.batches
    assert (batch.members, batch.plateau, batch.limit) == (8, 8, "workers")
    # A reply that comes while its caller is preempted is never waited for.
    assert 200 < batch.calls <= 400
    cold, steady, tail = batch.phases
    assert cold.dur_ns + steady.dur_ns + tail.dur_ns == batch.dur_ns <= trace.measured["batch.took"]
    assert 30 * MS <= cold.dur_ns < steady.dur_ns > tail.dur_ns
    assert re.search(r"^  steady state: .* \(\d+%\), [78]\.\d at a time", trace.errors, re.M)


@pytest.mark.parametrize(
    ("scene", "members", "plateau", "limit"),
    [("python:semaphore", 80, 8, "gate"), ("tokio:small-pool", 12, 2, "threads")],
)
def test_a_batch_of_tasks_says_what_limited_it(play, scene, members, plateau, limit):
    # Starting the interpreter may take most of the run.
    trace = play(scene)
    start, end = trace.findings[0].subject.start_ns, trace.report.subject.end_ns
    first = trace.column("SELECT min(start_ns) FROM actors WHERE kind = 'task'")[0]
    text = succeed(
        WHYWAIT, "report", trace.file, "--json", "--from", max(start, first), "--to", end
    )
    (batch,) = json.loads(text)["batches"]
    assert (batch["members"], batch["plateau"], batch["limit"]) == (members, plateau, limit)


@pytest.mark.parametrize("mode", ["broken", "fixed"], ids=["threads", "sockets"])
def test_a_repeated_join_counts_who_was_last(play, mode):
    trace = play("repeated_join", mode)
    join = max(trace.report.joins, key=lambda join: join.rounds)
    cache, search, ranking = join.branches
    assert join.rounds == cache.last + search.last + ranking.last == 6
    # A busy machine may upset one round.
    assert search.last >= 3
    assert ranking.last >= 1
    assert cache.mean_slack_ns > search.mean_slack_ns > 0
    assert not trace.findings


def test_more_busy_threads_than_cpus_are_behind_each_other(play):
    trace = play("cpu_starved")
    first = trace.report.findings[0]
    assert first.kind == "cpu-starved"
    assert re.search(r"^busy .*without a CPU, behind busy", first.text)
    assert first.cost_ns > 30 * MS
    assert "behind busy" not in play("cpu_starved", "fixed").errors


@pytest.mark.parametrize(
    ("scene", "mode"),
    [("idle_server", "fixed"), ("serial_calls", "fixed"), ("python:tickers", "fixed")],
)
def test_a_healthy_program_has_no_findings(play, scene, mode):
    trace = play(scene, mode)
    assert not trace.findings, trace.errors
    assert ("nothing stands out" in trace.errors) == (not trace.report.findings)


def quota_parent():
    """A cgroup whose children can be given a CPU quota, or None."""
    unified, legacy = Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/cpu")
    if (legacy / "cpu.cfs_quota_us").exists():
        return legacy if os.access(legacy, os.W_OK) else None
    control = unified / "cgroup.subtree_control"
    if IN_GUEST:
        control.write_text("+cpu")
    has_cpu = control.exists() and "cpu" in control.read_text().split()
    return unified if has_cpu and os.access(unified, os.W_OK) else None


@contextmanager
def quota(name, microseconds):
    group = quota_parent() / name
    group.mkdir()
    try:
        limit = "cpu.max" if (group / "cpu.max").exists() else "cpu.cfs_quota_us"
        (group / limit).write_text(str(microseconds))
        yield group
    finally:
        group.rmdir()


@pytest.mark.parametrize(
    "where", [pytest.param("cgroup", marks=() if quota_parent() else pytest.mark.whole_system)]
)
def test_bursts_under_a_quota_are_throttled(folder, where):
    traces = []
    for microseconds in (32_000 if IN_GUEST else 6_000, 400_000):  # in each 100 ms
        with quota(folder.name, microseconds) as group:
            script = f'echo $$ > {group}/cgroup.procs; exec "$@"'
            command = ["sh", "-ec", script, "sh", STALL, "cpu_bursts", "broken"]
            traces.append(with_report(record(folder / f"{where}{microseconds}.db", *command)))
    tight, ample = traces
    assert tight.kinds[:1] == ["cpu-throttled"], tight.errors
    steps = [step for step in tight.path().steps if step.cause == "throttled"]
    assert {step.state for step in steps} == {"ready"}
    assert length(steps) == tight.findings[0].cost_ns > 100 * MS
    assert not ample.column("SELECT id FROM nodes WHERE cause = 'throttled'")


def test_clients_of_a_blocked_server_are_not_taken_for_a_pool(folder):
    program = SOURCES / "asyncio/closed_loop.py"
    trace = record(folder / "closed_loop.db", "/usr/bin/python3", "-B", program)
    report = json.loads(succeed(WHYWAIT, "report", trace.file, "--json"))
    kinds = {finding["kind"] for finding in report["findings"]}
    assert kinds - {"cpu-starved"} == {"blocked-loop"}
