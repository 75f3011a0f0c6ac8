"""Predictions and comparisons, judged by what the workload measured itself."""

import json

import pytest
from harness import MS, SOURCES, WHYWAIT, WORKLOADS, record, run, succeed

TUNABLE = WORKLOADS / "tunable"
TASKS = ["/usr/bin/python3", "-B", SOURCES / "asyncio/tunable.py"]


@pytest.fixture(scope="module")
def fan_out(folder):
    return record(folder / "fan_out.db", TUNABLE, "fan_out")


@pytest.fixture(scope="module")
def locks(folder):
    return record(folder / "locks.db", TUNABLE, "locks")


@pytest.fixture(scope="module")
def tasks(folder):
    return record(folder / "tasks.db", *TASKS, "fan_out")


def whatif(trace, *speedups):
    flags = [f"--speedup={speedup}" for speedup in speedups]
    return json.loads(succeed(WHYWAIT, "whatif", trace.file, "--json", *flags))


def diff(*words):
    result = run(WHYWAIT, "diff", "--json", *words)
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize("name", ["fan_out", "locks", "tasks"])
def test_with_no_change_the_replay_gives_the_recorded_time(request, name):
    trace = request.getfixturevalue(name)
    path = trace.path()
    assert whatif(trace, "0%@actor:*")["predicted_ns"] == path.end_ns - path.start_ns


def test_the_slowest_call_gains_only_what_the_next_allows(fan_out):
    lead = fan_out.measured["pricing.took"] - fan_out.measured["stock.took"]
    answer = whatif(fan_out, "90 %@actor:pricing")
    assert 0.6 * lead < answer["gain_ns"] < 1.4 * lead
    assert (answer["bottleneck"]["name"], answer["bottleneck"]["takes_over"]) == ("stock", True)
    assert whatif(fan_out, "90%@actor:pricing,2x@actor:stock")["gain_ns"] > answer["gain_ns"]
    assert abs(whatif(fan_out, "100%@actor:cart")["gain_ns"]) < lead / 10


def test_a_task_gains_though_a_heartbeat_ticked_until_the_end(tasks):
    answer = whatif(tasks, "90%@actor:pricing")
    assert 160 * MS < answer["gain_ns"] < 320 * MS
    assert answer["bottleneck"]["name"] == "stock"


def test_only_the_lock_that_limits_the_run_is_worth_shortening(locks):
    took = locks.measured["scene.took"]
    assert whatif(locks, "50%@lock:hot_lock")["gain_ns"] > took / 5
    assert whatif(locks, "50%@lock:side_lock")["gain_ns"] < took / 10
    best = [entry["selector"] for entry in whatif(locks)["opportunities"]]
    assert {"lock:hot_lock", "func:update"} <= set(best)
    assert "lock:side_lock" not in best


def test_a_planted_regression_is_ranked_first(folder, fan_out):
    slower = record(folder / "slower.db", TUNABLE, "fan_out", "cart", 2000)
    status, answer = diff(fan_out.file, slower.file, "--fail-above", "10%")
    first = answer["changes"][0]
    assert (status, answer["verdict"]) == (1, "regression")
    assert (first["actor"], first["status"], first["reason"]) == (
        "cart",
        "appeared",
        "more-waiting",
    )
    displaced = next(change for change in answer["changes"] if change["actor"] == "pricing")
    assert (displaced["status"], displaced["reason"]) == ("vanished", "path-moved")
    assert diff(slower.file, fan_out.file, "--fail-above", "10%")[0] == 0


def test_runs_of_the_same_program_give_no_regression(folder):
    same = [
        record(folder / f"same{n}.db", TUNABLE, "fan_out", "pricing", 300).file for n in range(2)
    ]
    status, answer = diff(*same, "--fail-above", "10%")
    assert (status, answer["verdict"]) == (0, "no change")


@pytest.fixture(scope="module")
def faults(folder):
    """Some sandboxes' kernels now and then report no switch, and that turn is not counted."""
    unreported = "SELECT * FROM nodes WHERE state = 'running' AND cpu IS NULL"
    for _ in range(3):
        trace = record(folder / "faults.db", TUNABLE, "faults", flags=["--counters", "software"])
        if not trace.rows(f"{unreported} AND actor_id = ?", trace.actor("toucher").id):
            break
    return trace


def test_counts_are_the_kernels(faults):
    toucher = faults.actor("toucher")
    (counted,) = faults.rows(
        "SELECT sum(page_faults) AS faults, sum(cpu_clock_ns) AS clock, max(instructions) AS absent"
        " FROM counters JOIN nodes n ON n.id = node_id WHERE n.actor_id = ? AND state = 'running'",
        toucher.id,
    )
    assert 0 <= counted.faults - faults.measured["toucher.faults"] < 50
    assert counted.clock == pytest.approx(toucher.running_ns, rel=0.25)
    assert counted.absent is None
    work = json.loads(succeed(WHYWAIT, "report", faults.file, "--json"))["work"]
    assert work["page_faults"] > counted.faults and work["instructions"] is None
    assert "--counters software" in faults.capture["counters_absent_because"]


def test_counts_go_to_the_task_that_was_polled(folder):
    trace = record(folder / "task_faults.db", *TASKS, "faults", flags=["--counters", "software"])
    query = "SELECT total(cpu_clock_ns) FROM counters WHERE actor_id = ?"
    toucher, idler = (trace.actor(name) for name in ("toucher", "idler"))
    assert trace.column(query, toucher.id)[0] == pytest.approx(toucher.running_ns, rel=0.25)
    assert trace.column(query, idler.id)[0] < toucher.running_ns / 2


def test_more_work_is_told_from_more_waiting(folder, faults):
    busier = record(folder / "busier.db", TUNABLE, "faults", "touch", 3000)
    answer = diff(faults.file, busier.file)[1]
    running = next(change for change in answer["changes"] if change["state"] == "running")
    assert (running["actor"], running["reason"]) == ("toucher", "more-work")
    assert answer["counts"]["page_faults"]["change"] > 50_000
    assert answer["counts"]["instructions"]["change"] is None
