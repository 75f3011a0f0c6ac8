"""Ordinary release builds of Tokio programs. A stripped build's tasks are found by structure."""

import copy
import functools
import platform
import re
import runpy
import signal
import sys
import time

import pytest
from harness import (
    MS,
    SOURCES,
    WHYWAIT,
    Trace,
    between,
    in_sequence,
    length,
    names,
    record,
    started,
    succeed,
)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="tasks need x86-64")
BUILDER = runpy.run_path(SOURCES / "tokio/build.py")
program = BUILDER["program"]
SOURCE = (SOURCES / "tokio/src/main.rs").read_text().splitlines()
BACKENDS = {f"backend-{delay}ms" for delay in (8, 12, 70, 15, 9)}
NAPS = [30, 31, 50, 70, 150]
SCHEDULERS = ["current", "multi"]
VARIANTS = [(build, each) for build in ("release", "old", "lto", "stripped") for each in SCHEDULERS]
RECORDED_TOGETHER = [
    ("fan-out", "mutex", "semaphore", "overdue", "channel", "blocking"),
    ("cancel", "ping-pong", "full-channel", "main-join-all", "main-mutex", "main-naps"),
    ("join", "join-all", "unordered", "naps-join", "naps-join-all", "naps-unordered"),
    ("main-fan-out",),
]


def record_in_time(file, *command, **options):
    """On a very busy machine a program can outrun its probes, and the trace then says so."""
    for _ in range(5):
        trace = record(file, *command, prefix=["nice", "-n", "-15"], **options)
        if not trace.rows("SELECT * FROM gaps"):
            break
    return trace


@pytest.fixture(scope="module")
def capture(folder):
    """A capture is slow to start, so each has as many programs as an old kernel can probe.

    Gives one process of it."""

    @functools.cache
    def record_together(scenarios, build, scheduler):
        commands = [[program(build), scenario, scheduler, "500"] for scenario in scenarios]
        # On a busy machine, the first run may start before its file has been examined.
        warm_up = [program(build), "channel", "warm-up"]
        file = folder / f"{build}-{scheduler}-{scenarios[-1]}.db"
        trace = record(file, *in_sequence(warm_up, *commands, ["true"]))
        assert "not its tasks" not in trace.errors
        return trace

    def process(scenario, build="release", scheduler="multi"):
        (together,) = [group for group in RECORDED_TOGETHER if scenario in group]
        scenarios = (scenario,) if build == "lines" else together
        trace = copy.copy(record_together(scenarios, build, scheduler))
        query = "SELECT * FROM actors WHERE pid = tid AND name = 'workloads' AND command LIKE ?"
        (trace.main,) = trace.rows(query, f"% {scenario} {scheduler} %")
        late = "SELECT * FROM gaps WHERE start_ns < ? AND end_ns > ?"
        if trace.rows(late, trace.main.end_ns, trace.main.start_ns):
            trace = record_in_time(folder / "again.db", program(build), scenario, scheduler, "500")
            (trace.main,) = trace.rows(
                "SELECT * FROM actors WHERE pid = tid AND name = 'workloads'"
            )
        return trace

    return process


@pytest.fixture(params=VARIANTS, ids="-".join)
def variant(request):
    return request.param


def all_tasks(trace):
    return trace.rows("SELECT * FROM actors WHERE kind = 'task' ORDER BY start_ns")


def root_of(trace):
    """The future of block_on: the last task that the main thread spawns."""
    query = "SELECT * FROM actors WHERE kind = 'task' AND parent_id = ? ORDER BY start_ns"
    return trace.rows(query, trace.main.id)[-1]


def tasks(trace):
    """Those that were spawned."""
    own = [task for task in all_tasks(trace) if task.pid == trace.main.pid]
    return [task for task in own if task != root_of(trace)]


def waits(trace, task, cause):
    """At awaits, and not in the kernel during a poll. A yield leaves a wait of no real length."""
    query = (
        "SELECT * FROM waits WHERE actor_id = ? AND cause = ? AND syscall IS NULL AND dur_ns > 10"
    )
    found = trace.rows(f"{query} ORDER BY start_ns", task.id, cause)
    return [
        wait
        for wait in found
        if not wait.stack_id or "[kernel]" not in trace.functions(wait.stack_id)
    ]


def line_of(comment):
    (number,) = [number for number, line in enumerate(SOURCE, 1) if line.endswith(comment)]
    return number


def longest(steps):
    return max(steps, key=lambda step: length([step]))


def sleeps(steps):
    return [step for step in steps if step.cause == "timer" and not step.via]


def only_sleeper(steps):
    assert len(names(sleeps(steps))) == 1
    return sleeps(steps)[0]


def test_tasks_are_actors_and_workers_are_not(capture, variant):
    trace = capture("fan-out", *variant)
    root, *calls = tasks(trace)
    assert root.parent_id == trace.main.id
    assert [call.parent_id for call in calls] == [root.id] * 5
    assert {(task.runtime, task.unknown_ns) for task in [root, *calls]} == {("tokio", 0)}
    assert max(call.end_ns for call in calls) < root.end_ns
    (name,) = {call.name for call in calls}
    if variant[0] == "stripped":
        assert root.name == f"task<src/main.rs:{line_of('async fn fan_out() {')}>"
        assert name == f"task<src/main.rs:{line_of('call_backend(address: SocketAddr) {')}>"
    else:
        assert (root.name, name) == ("workloads::fan_out", "workloads::call_backend")


def test_the_fan_out_is_explained_by_task(capture, variant):
    trace = capture("fan-out", *variant)
    root, *calls = tasks(trace)
    last = max(calls, key=lambda call: call.end_ns)
    path = trace.path("--actor", str(root.id))
    sleep = only_sleeper(path.steps)
    assert sleep.actor.name == "backend-70ms"
    assert (sleep.serving[0].actor.id, sleep.serving[0].cause) == (last.id, "socket")
    others = {call.id for call in calls} - {last.id}
    assert {branch.actor.id for branch in path.branches if branch.slack_ns} >= others
    assert {wait.waker_id for wait in waits(trace, root, "join")} <= others | {last.id}
    assert waits(trace, root, "join")[-1].waker_id == last.id


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_the_path_of_block_on_leads_through_tasks(capture, scheduler):
    trace = capture("main-fan-out", "release", scheduler)
    sleep = only_sleeper(trace.path("--actor", str(trace.main.id)).steps)
    assert sleep.actor.name == "backend-70ms"
    assert sleep.serving[0].actor.name == "workloads::call_backend"


def test_a_lock_in_block_on_leads_to_the_holder(capture, variant):
    trace = capture("main-mutex", *variant)
    (holder,) = tasks(trace)
    steps = trace.path("--actor", str(root_of(trace).id)).steps
    asleep = [step for step in steps if step.cause == "timer"]
    assert {step.actor.id for step in asleep} == {holder.id}
    assert [(via.actor.id, via.cause) for via in longest(asleep).via] == [
        (root_of(trace).id, "lock")
    ]


def test_five_calls_in_block_on_are_five_branches(capture, variant):
    trace = capture("main-join-all", *variant)
    root = root_of(trace)
    assert (tasks(trace), root.unknown_ns) == ([], 0)
    assert root.end_ns < trace.main.end_ns
    if variant[0] == "stripped":
        assert root.name == f"block_on<src/main.rs:{line_of('async fn fan_out_join_all() {')}>"
    else:
        assert root.name in ("workloads::fan_out_join_all", "workloads::main")
    path = trace.path("--actor", str(trace.main.id))
    sleep = only_sleeper(path.steps)
    assert (sleep.actor.name, sleep.serving[0].actor.id) == ("backend-70ms", root.id)
    beside = {branch.name for branch in path.branches if branch.slack_ns}
    assert beside >= BACKENDS - {"backend-70ms"}


@pytest.mark.parametrize("scenario", ["join", "join-all", "unordered"])
def test_five_calls_in_one_task_are_five_branches(capture, scenario):
    trace = capture(scenario)
    (task,) = tasks(trace)
    path = trace.path("--actor", str(task.id))
    sleep = only_sleeper(path.steps)
    assert (sleep.actor.name, sleep.serving[0].actor.id) == ("backend-70ms", task.id)
    beside = {branch.name for branch in path.branches if branch.slack_ns}
    assert beside >= BACKENDS - {"backend-70ms"}


def assert_five_timers(trace, task):
    path = trace.path("--actor", str(task.id))
    # All were set in the first poll, so the slowest is one step from there until it was due.
    first_wait = waits(trace, task, "timer")[0]
    slowest = longest(sleeps(path.steps))
    assert slowest.start_ns < first_wait.start_ns
    assert slowest.end_ns - task.start_ns >= NAPS[-1] * MS
    beside = [branch for branch in path.branches if branch.actor.id == task.id]
    lengths = sorted(branch.dur_ns for branch in beside)
    # A deadline is chosen before its timer is set, and a busy machine can come in between.
    late = first_wait.start_ns - task.start_ns
    assert len(lengths) == 4
    for found, nap in zip(lengths, NAPS, strict=False):
        assert abs(found - nap * MS) <= late
    last = waits(trace, task, "timer")[-1]
    assert (last.context, last.waker_id) == ("timer", None)


@pytest.mark.parametrize("scenario", ["naps-join", "naps-join-all", "naps-unordered"])
def test_five_timers_in_one_task_are_five_branches(capture, scenario):
    trace = capture(scenario)
    assert_five_timers(trace, *tasks(trace))


def test_five_timers_in_block_on_are_five_branches(capture, variant):
    trace = capture("main-naps", *variant)
    assert_five_timers(trace, root_of(trace))


@pytest.mark.parametrize("scenario", ["mutex", "semaphore"])
def test_a_lock_held_across_an_await_leads_to_the_holder(capture, variant, scenario):
    trace = capture(scenario, *variant)
    waiter, holder = tasks(trace)
    (wait,) = waits(trace, waiter, "lock")
    assert wait.waker_id == holder.id
    assert re.fullmatch(r"0x\w+ \(async\)", wait.resource)
    step = longest(trace.path("--actor", str(waiter.id)).steps)
    assert (step.actor.id, step.cause) == (holder.id, "timer")
    assert [(via.actor.id, via.cause) for via in step.via] == [(waiter.id, "lock")]


def test_an_overdue_timer_leads_to_the_task_that_blocked_the_loop(capture, variant):
    trace = capture("overdue", *variant)
    sleeper, blocker = tasks(trace)
    (wait,) = waits(trace, sleeper, "timer")
    assert sleeper.start_ns < wait.due_ns - 30 * MS < wait.start_ns
    steps = between(trace.path("--actor", str(sleeper.id)).steps, wait.due_ns, blocker.end_ns)
    blocking = [step for step in steps if step.actor.id == blocker.id]
    assert length(blocking) > length(steps) / 2
    assert {(step.via[0].actor.id, step.via[0].cause) for step in blocking} == {
        (sleeper.id, "queue")
    }


def test_a_channel_leads_to_the_sender(capture, variant):
    trace = capture("channel", *variant)
    consumer, producer = tasks(trace)
    assert [wait.waker_id for wait in waits(trace, consumer, "future")] == [producer.id]
    assert [step.actor.id for step in sleeps(trace.path("--actor", str(consumer.id)).steps)] == [
        producer.id
    ]


def test_a_full_channel_is_no_lock_and_leads_to_the_receiver(capture, variant):
    trace = capture("full-channel", *variant)
    sender, receiver = tasks(trace)
    (wait,) = waits(trace, sender, "condition")
    assert (wait.waker_id, waits(trace, sender, "lock")) == (receiver.id, [])
    step = longest(trace.path("--actor", str(sender.id)).steps)
    assert (step.actor.id, step.via[0].resource) == (receiver.id, wait.resource)
    assert wait.resource.startswith("channel ")


def test_blocking_jobs_queue_for_a_thread(capture, variant):
    trace = capture("blocking", *variant)
    root, first, second = tasks(trace)
    assert (first.parent_id, second.parent_id) == (root.id, root.id)
    query = "SELECT max(start_ns) FROM actors WHERE kind = 'thread' AND pid = ?"
    (pool_started,) = trace.column(query, root.pid)
    assert first.start_ns < pool_started, "a job is seen before any thread can take it"
    assert re.fullmatch(r"workloads::slow_job|blocking<0x\w+>", second.name)
    assert second.ready_ns >= first.end_ns - second.start_ns > 0
    steps = trace.path("--actor", str(root.id)).steps
    assert [step.actor.id for step in steps if step.cause == "timer"] == [first.id, second.id]


def test_an_abort_wakes_its_victim_and_a_yield_is_no_wait(capture, variant):
    trace = capture("cancel", *variant)
    root, victim = tasks(trace)
    assert [wait.waker_id for wait in waits(trace, victim, "future")] == [root.id]
    assert victim.end_ns < waits(trace, root, "timer")[-1].start_ns
    assert waits(trace, root, "future") == []


def test_every_hand_off_is_seen(capture, variant):
    trace = capture("ping-pong", *variant)
    pinger, echo = tasks(trace)
    assert {wait.waker_id for wait in waits(trace, echo, "future")} == {pinger.id}
    assert {wait.waker_id for wait in waits(trace, pinger, "future")} == {echo.id}
    if variant[1] == "current":
        assert len(waits(trace, pinger, "future")) == 500


def test_debug_information_gives_the_async_stack(capture):
    trace = capture("fan-out", "lines")
    slowest = max(tasks(trace)[1:], key=lambda task: task.end_ns)
    frames = trace.frames(waits(trace, slowest, "socket")[-1].stack_id)
    assert [(frame.function, frame.line) for frame in frames] == [
        ("workloads::read_reply", line_of("// awaits the reply")),
        ("workloads::call_backend", line_of("// awaits read_reply")),
    ]
    assert all(frame.file.endswith("src/main.rs") for frame in frames)


def test_labels_of_stripped_tasks_are_stable_behind_a_wrapper(folder):
    command = [program("stripped"), "channel", "multi"]
    # On a slow machine, the first run starts before its file has been examined.
    trace = record_in_time(folder / "wrapped.db", *in_sequence(command, command, command))
    *_, first, second, third, fourth = (t for t in all_tasks(trace) if "block_on" not in t.name)
    assert first.pid == second.pid != third.pid == fourth.pid
    assert (first.name, second.name) == (third.name, fourth.name)
    assert first.name != second.name


def test_cargo_run_is_followed(folder):
    manifest = f"--manifest-path={SOURCES / 'tokio/Cargo.toml'}"
    cargo_run = ["cargo", "run", "--release", "--locked", "--quiet", manifest, "channel", "multi"]
    program("release")
    succeed(*cargo_run, env=BUILDER["ENVIRONMENT"])
    trace = record_in_time(folder / "cargo.db", *cargo_run, env=BUILDER["ENVIRONMENT"])
    assert "workloads::produce" in names(sleeps(trace.path("--actor", "workloads::consume").steps))


def test_one_path_runs_from_an_aiohttp_client_into_an_axum_server(folder):
    client = [sys.executable, "-B", SOURCES / "asyncio/http_client.py"]
    trace = record_in_time(folder / "axum.db", *client, program("server"))
    assert trace.output == "priced\n"
    fetch = trace.actor("fetch")
    steps = trace.path("--actor", str(fetch.id)).steps
    sleep = longest([step for step in steps if step.cause == "timer"])
    (handler,) = trace.rows("SELECT * FROM actors WHERE id = ?", sleep.actor.id)
    assert (fetch.runtime, handler.runtime, sleep.evidence) == ("asyncio", "tokio", "observed")
    assert handler.pid != fetch.pid
    assert (sleep.serving[0].actor.id, sleep.serving[0].cause) == (fetch.id, "socket")
    assert length([sleep]) > 100 * MS
    assert steps[0].actor.pid == steps[-1].actor.pid == fetch.pid


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_attaching_finds_tasks_and_leaves_the_program_running(folder, scheduler):
    file = folder / f"attached-{scheduler}.db"
    with started(program("release"), "ticking", scheduler) as running:
        assert running.stdout.readline() == "ready 0\n"
        with started(WHYWAIT, "record", "-o", file, "-p", running.pid) as recorder:
            assert "recording" in recorder.stderr.readline()
            time.sleep(1)
            recorder.send_signal(signal.SIGINT)
            errors = recorder.communicate()[1]
        assert (running.poll(), recorder.returncode) == (None, 0), errors
    trace = Trace(file)
    old = trace.actor("workloads::keep_ticking")
    assert old.parent_id is None
    ticks = [task for task in all_tasks(trace) if task.parent_id == old.id]
    assert len(ticks) > 3
    assert len({tick.name for tick in ticks}) == 1
    assert {wait.waker_id for wait in waits(trace, old, "join")} >= {t.id for t in ticks[1:-1]}


def test_a_program_that_outruns_its_probes_leaves_a_gap(folder):
    file = folder / "late.db"
    script = 'echo; read line; "$0" ticking multi & read line; kill $!'
    with started(
        WHYWAIT, "record", "-o", file, "--", "sh", "-c", script, program("release")
    ) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "ready 0\n"
        missed = time.monotonic_ns()
        recorder.send_signal(signal.SIGCONT)
        assert "probes went on late" in recorder.stderr.readline()
        recorder.communicate("\n")
    trace = Trace(file)
    (gap,) = trace.rows("SELECT * FROM gaps")
    assert gap.start_ns < missed - trace.capture["start_monotonic_ns"] < gap.end_ns
    assert (gap.lost_events, trace.capture["lost_events"]) == (None, 0)
    assert all(task.start_ns > gap.start_ns for task in all_tasks(trace))


def test_an_unknown_version_gives_threads_and_one_line(folder):
    source = """
        __asm__(".ident \\"rustc\\"");
        int puts(const char *);
        int main(void) { return puts("tokio-9.0.0/src/runtime/task/state.rs") < 0; }
    """
    succeed("cc", "-xc", "-o", folder / "future", "-", input=source)
    trace = record(folder / "future.db", *in_sequence([folder / "future"], [folder / "future"]))
    (line,) = [line for line in trace.errors.splitlines() if line.startswith("whywait:")]
    assert "uses Tokio, but its version of Tokio is unknown" in line
    assert all_tasks(trace) == []
    assert "future" in names(trace.path().steps)
