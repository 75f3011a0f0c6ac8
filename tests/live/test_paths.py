"""Programs whose critical path is known."""

import re

import pytest
from harness import BUILD, IN_GUEST, MS, SCALE, WORKLOADS, between, is_in, length, names, record

PARALLEL_CALLS = {"profile", "cart", "pricing", "stock", "promos"}
DEMO_SCALE = 20 if IN_GUEST else 10


@pytest.fixture(scope="module")
def demo(folder):
    return record(folder / "demo.db", BUILD / "demo/checkout", DEMO_SCALE)


def test_the_slowest_call_gets_all_of_its_time(demo):
    steps = demo.path().steps
    took_ms = float(re.search(r"pricing +([\d.]+) ms", demo.output)[1])
    sleeps = [step for step in steps if step.cause == "timer"]
    assert [step.actor.name for step in sleeps] == ["pricing-svc", "payment-svc", "receipt-svc"]
    assert all(is_in(step, "query_database") for step in sleeps)
    (sleep,) = (wait for wait in demo.waits("pricing-svc") if wait.cause == "timer")
    assert length(sleeps[:1]) == sleep.dur_ns
    call = [step for step in steps if step.actor.name == "pricing"]
    assert call[-1].end_ns - call[0].start_ns >= (took_ms - 0.1) * MS


def test_the_other_calls_get_none_and_show_their_slack(demo):
    path = demo.path()
    others = PARALLEL_CALLS - {"pricing"}
    assert not {name.removesuffix("-svc") for name in names(path.steps)} & others
    slack = {branch.name: branch.slack_ns for branch in path.branches}
    joins = [wait for wait in demo.waits("checkout") if wait.cause == "join"]
    all_joined = joins[-1].start_ns + joins[-1].dur_ns + joins[-1].ready_ns
    for name in others:
        call = demo.actor(name)
        (answered,) = demo.column("SELECT read_ns FROM messages WHERE receiver_id = ?", call.id)
        waited_after = sum(
            max(0, join.start_ns + join.dur_ns - max(join.start_ns, call.end_ns)) for join in joins
        )
        assert 0 < waited_after <= slack[name] <= all_joined - answered


def test_a_chain_is_followed_from_a_mutex_into_another_process(folder):
    trace = record(folder / "chain.db", WORKLOADS / "chain")
    steps = trace.path().steps
    assert names(steps) == {"chain", "holder", "cruncher"}
    crunching = between(steps, trace.moment("crunch.start"), trace.moment("crunch.end"))
    assert names(crunching) == {"cruncher"}
    assert trace.actor("cruncher").pid != trace.actor("chain").pid
    for step in crunching:
        assert step.evidence == "observed"
        assert (step.via[0].cause, step.via[0].resource) == ("lock", "ledger_lock")
        assert step.via[0].actor.name == "chain"
    named = [step for step in crunching if is_in(step, "crunch_numbers")]
    assert length(named) > 0.7 * 80 * SCALE * MS


def test_timer_wakeups_are_not_blamed_on_the_interrupted_thread(folder):
    trace = record(folder / "sleeper.db", WORKLOADS / "sleeper")
    calls = {"clock_nanosleep", "poll", "ppoll", "read"}
    sleeps = [w for w in trace.waits("sleeper") if w.syscall in calls and w.cause != "disk"]
    # A thread that is preempted for longer than its delay never blocks.
    assert len(sleeps) > 2 * trace.measured["sleeper.rounds"]
    found = {(wait.cause, wait.context, wait.waker_id, wait.outsider_id) for wait in sleeps}
    assert found == {("timer", "timer", None, None)}
    assert "busy" not in names(between(trace.path().steps, sleeps[0].start_ns, sleeps[-1].start_ns))


def test_a_client_is_queued_behind_another_but_not_given_its_history(folder):
    trace = record(folder / "proxy.db", WORKLOADS / "proxy")
    steps = trace.path().steps
    start, end = trace.moment("call.start"), trace.moment("call.end")
    assert "slow_client" not in names(steps)
    assert names(between(steps, 0, start)) == {"fast_client"}
    call = between(steps, start, end)
    assert length(s for s in call if is_in(s, "serve_quickly")) > 0.9 * 20 * SCALE * MS
    queued = [step for step in call if is_in(step, "serve_slowly") and step.cause == "timer"]
    assert length(queued) > (trace.moment("slow.end") - start) / 2
    assert all("queue" in [via.cause for via in step.via] for step in queued)


def test_a_run_ends_at_the_thread_that_ended_the_process(folder):
    trace = record(folder / "quitter.db", WORKLOADS / "quitter", status=7)
    steps = trace.path().steps
    assert steps[-1].actor.name == "decided"
    assert names(steps) == {"quitter", "decided"}
    assert trace.actor("quitter").exit_status == 7
    query = "SELECT detail FROM events WHERE kind = 'rename' AND actor_id = ? ORDER BY ts_ns"
    assert trace.column(query, trace.actor("decided").id) == ["undecided", "decided"]
