"""--inject-delay and `experiment`."""

import json
import os
import signal

import pytest
from harness import MS, WHYWAIT, WORKLOADS, Trace, record, run, started, succeed, wait_until

TUNABLE = WORKLOADS / "tunable"


def count_is(count, expected):
    """On a busy machine the probes can miss the program's first moments."""
    return expected / 2 < count <= expected


def delayed(path, delays, *scene, status=0):
    return record(path, TUNABLE, *scene, flags=["--inject-delay", delays], status=status)


def test_a_lock_s_delay_is_spent_while_it_is_held(folder):
    trace = delayed(folder / "held.db", "3ms@hot_lock, 200 us@func:think", "locks")
    spent = trace.rows("SELECT * FROM delays WHERE selector = 'lock:hot_lock' ORDER BY start_ns")
    assert count_is(len(spent), 60)
    assert all(delay.dur_ns >= 3 * MS for delay in spent)
    # Only a holder spends it, so no two overlap, and the next holder sleeps 4 ms before its own.
    for first, second in zip(spent, spent[1:], strict=False):
        assert second.start_ns - (first.start_ns + first.dur_ns) >= 4 * MS
    assert count_is(len(trace.rows("SELECT * FROM delays WHERE selector = 'func:think'")), 60)
    assert f"injected {len(spent)} times at lock:hot_lock" in succeed(WHYWAIT, "report", trace.file)
    undone = json.loads(succeed(WHYWAIT, "whatif", trace.file, "-s", "100%@delay:", "--json"))
    assert undone["gain_ns"] > len(spent) * 3 * MS / 2


def test_every_kernel_program_loads(folder):
    flags = ["-J", "0@func:main", "--span", "main", "--counters", "software"]
    job, debug = [WORKLOADS / "job", "job", 10], ["env", "WHYWAIT_DEBUG=1"]
    trace = record(folder / "everything.db", *job, flags=flags, prefix=debug)
    # Otherwise the slower build of the programs would stand in unnoticed.
    assert "failed to load" not in trace.errors
    assert "timer" in {wait.cause for wait in trace.waits("job")}


def test_a_lock_without_a_name_is_chosen_by_its_class(folder):
    trace = delayed(folder / "class.db", "1us@lock:mutex in bystander (tunable.c:1)", "heap_lock")
    assert count_is(len(trace.rows("SELECT * FROM delays")), 15)


@pytest.mark.parametrize(
    ("selector", "near"), [("lock:hot_lok", "hot_lock"), ("func:thinc", "think")]
)
def test_a_selector_that_matches_nothing_is_an_error(folder, selector, near):
    trace = delayed(folder / "typo.db", f"1ms@{selector}", "heap_lock", status=125)
    assert near in trace.errors


@pytest.mark.parametrize("delays", ["11ms@lock:a", "1ms", "1ms@", "1ms@actor:a", "soon@a", ""])
def test_a_wrong_delay_is_refused_before_anything_runs(folder, delays):
    result = run(WHYWAIT, "record", "-o", folder / "no.db", "-J", delays, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "Usage:" in result.stderr


def test_the_delay_ends_with_the_recorder_and_spares_other_processes(folder):
    # A million delays would take hours.
    script = "import os\nprint(flush=True)\nfor _ in range(10**6): os.getppid()\nprint('done')"
    command = ["/usr/bin/python3", "-c", script]
    flags = ["-o", folder / "killed.db", "-J", "10ms@func:getppid"]
    with started(WHYWAIT, "record", *flags, "--", *command) as recorder:
        recorder.stdout.readline()
        assert succeed(*command).split() == ["done"]
        query = [WHYWAIT, "sql", folder / "killed.db", "SELECT count(*) > 0 FROM delays", "--csv"]
        wait_until(lambda: run(*query).stdout.split()[-1:] == ["1"])
        os.kill(recorder.pid, signal.SIGKILL)
        assert recorder.stdout.readline() == "done\n"


def test_a_program_that_ends_before_its_probes_are_on_is_not_said_to_lack_the_lock(folder):
    file = folder / "late.db"
    # Only the second program has the lock, so only it is probed.
    script = 'echo; read line; "$0" locks >/dev/null; echo ended; read line'
    flags = ["-o", file, "-J", "1us@lock:side_lock"]
    with started(WHYWAIT, "record", *flags, "--", "sh", "-c", script, TUNABLE) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "ended\n"
        recorder.send_signal(signal.SIGCONT)
        _, errors = recorder.communicate("\n")
    assert "probes went on late" in errors
    assert "lock:side_lock: it was not reached once the probes were on" in errors
    assert Trace(file).rows("SELECT * FROM gaps")


def test_every_release_is_delayed_unless_the_trace_has_a_gap(folder):
    trace = delayed(folder / "side.db", "3ms@lock:side_lock", "locks")
    assert len(trace.rows("SELECT * FROM delays")) == 30 or trace.rows("SELECT * FROM gaps")


def experiment(selector):
    flags = ["--json", "--runs", 2, "--levels", 2, "--inject-delay", selector]
    return json.loads(succeed(WHYWAIT, "experiment", *flags, "--", TUNABLE, "locks"))


def test_a_delay_slows_the_run_only_on_the_lock_that_limits_it():
    limiting, harmless = experiment("8ms@lock:hot_lock"), experiment("3ms@lock:side_lock")
    assert sorted(run["delay_ns"] for run in limiting["runs"]) == [0, 0, 8 * MS, 8 * MS]
    assert count_is(limiting["injections"], 60) and count_is(harmless["injections"], 30)
    assert limiting["predicted_slope"] == pytest.approx(limiting["injections"], rel=0.3)
    assert limiting["slope"] > limiting["predicted_slope"] / 2
    assert harmless["predicted_slope"] < harmless["injections"] / 2
    assert harmless["slope_low"] < harmless["injections"]


@pytest.mark.whole_system
def test_a_kernel_lock_is_delayed(folder):
    trace = delayed(folder / "kernel.db", "50us@mmap_lock", "mappers")
    (collisions,) = trace.column("SELECT collisions FROM locks WHERE name = 'mmap_lock'")
    spent = trace.column("SELECT dur_ns FROM delays WHERE selector = 'lock:mmap_lock'")
    assert 0 < len(spent) <= collisions + 10
    assert min(spent) >= 50_000
