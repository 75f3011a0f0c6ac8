"""Ordinary builds of Go programs, by the distribution's Go and by a current one."""

import copy
import functools
import json
import os
import platform
import re
import runpy
import signal
import statistics
import time

import go_trace
import pytest
from harness import (
    MS,
    SOURCES,
    WHYWAIT,
    Trace,
    between,
    in_sequence,
    length,
    record,
    run,
    started,
    succeed,
)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="goroutines need x86-64")
builder = runpy.run_path(SOURCES / "go/build.py")
program, toolchain = builder["program"], builder["toolchain"]
SCENES = [
    "fan-out",
    "pipeline",
    "group",
    "select",
    "mutex",
    "rwmutex",
    "semaphore",
    "overdue",
    "deadline",
    "syscall",
    "full",
    "collector",
]


def record_whole(*arguments, **options):
    """On a very busy machine, a program can outlast the hold at its start, or fill the ring."""
    unseen = "SELECT id FROM actors WHERE name = 'main.main' AND parent_id IS NULL"
    for _ in range(3):
        trace = record(*arguments, **options)
        if not trace.rows(unseen) and not trace.capture["lost_events"]:
            break
    return trace


@pytest.fixture(scope="module")
def capture(folder):
    """One capture for each build, since a capture is slow to start. Gives one process of it."""

    @functools.cache
    def record_build(build):
        commands = (
            [[program("mixed", build), "mixed"]] if build in ("new", "old-stripped-pie") else []
        )
        if "pie" not in build:
            commands += [[program("scenes", build), scene] for scene in SCENES]
            commands.append([program("web", build), "web"])
        trace = record_whole(folder / f"{build}.db", *in_sequence(*commands, ["true"]))
        assert "written in Go" not in trace.errors
        return trace

    def process(scene, build):
        trace = copy.copy(record_build(build))
        query = "SELECT pid FROM actors WHERE pid = tid AND name != 'sh' AND command || ' ' LIKE ?"
        (trace.pid,) = trace.column(query, f"% {scene} %")
        (trace.main,) = named(trace, "main.main")
        return trace

    return process


@pytest.fixture(params=["new", "old", "stripped"])
def build(request):
    return request.param


def goroutines(trace):
    query = "SELECT * FROM actors WHERE kind = 'task' AND pid = ? ORDER BY start_ns"
    return trace.rows(query, trace.pid)


def function_of(actor):
    return actor.name.split(" ")[0]


def named(trace, function):
    return [each for each in goroutines(trace) if function_of(each) == function]


def parks(trace, goroutine, cause="%"):
    """Its waits in Go's scheduler, and not in the kernel."""
    query = "SELECT * FROM waits WHERE actor_id = ? AND cause LIKE ? ORDER BY start_ns"
    found = trace.rows(query, goroutine.id, cause)
    return [wait for wait in found if trace.functions(wait.stack_id)[:1] == ["runtime.gopark"]]


def place_of(comment):
    (place,) = [
        (file.name, number)
        for file in (SOURCES / "go").rglob("*.go")
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if line.endswith(f"// {comment}")
    ]
    return place


def site_of(frames):
    frame = next(frame for frame in frames if frame.function.startswith("main."))
    return os.path.basename(frame.file), frame.line


def path_of(trace):
    return trace.path("--actor", str(trace.main.id))


def sleeps(steps):
    """Goroutines' own, and not the time that it then took an idle thread to notice."""
    timers = [step for step in steps if step.cause == "timer" and step.actor.kind == "task"]
    return [step for step in timers if step.stack]


def with_slack(path, least_ns=1):
    """Also whoever the path queued behind, since what is on the path is no branch."""
    beside = {branch.actor.id for branch in path.branches if (branch.slack_ns or 0) >= least_ns}
    return beside | {
        step.actor.id for step in path.steps if step.via and step.via[0].cause == "queue"
    }


def long_sleeps(steps):
    return [step for step in sleeps(steps) if length([step]) > 5 * MS]


def test_goroutines_are_named_by_function_and_spawn_site(capture, build):
    trace = capture("fan-out", build)
    calls, backends = named(trace, "main.parallelCall"), named(trace, "main.backend")
    name = "main.parallelCall ({}:{})".format(*place_of("starts a call"))
    assert [(call.name, call.parent_id) for call in calls] == [(name, trace.main.id)] * 5
    # This one is started through a function value.
    name = "main.backend ({}:{})".format(*place_of("starts a backend"))
    assert [backend.name for backend in backends] == [name] * 7
    assert {(each.runtime, each.unknown_ns) for each in [trace.main, *calls]} == {("go", 0)}


def test_the_fan_out_is_explained_by_goroutine(capture, build):
    trace = capture("fan-out", build)
    calls = named(trace, "main.parallelCall")
    (join,) = parks(trace, trace.main, "join")
    path = path_of(trace)
    (last,) = [call for call in calls if call.id == join.waker_id]
    # On a very busy machine, a reply can come before its read has had to wait.
    backends = {backend.id for backend in named(trace, "main.backend")}
    reads = [wait for client in (last, trace.main) for wait in parks(trace, client, "socket")]
    reads = [wait for wait in reads if wait.waker_id in backends]
    served = [step for step in sleeps(path.steps) if step.serving]
    assert len(served) in (2, 3)
    assert [
        (step.actor.id, step.serving[0].actor.id, step.serving[0].cause) for step in served
    ] == [(wait.waker_id, wait.actor_id, "socket") for wait in reads]
    assert {site_of(step.stack) for step in served} == {place_of("the backend's sleep")}
    assert {site_of(trace.frames(wait.stack_id)) for wait in reads} == {place_of("reads the reply")}
    others = {call.id for call in calls} - {join.waker_id}
    assert len(others) == 4
    assert with_slack(path) >= others


def test_the_fan_out_is_explained_through_net_http(capture, build):
    trace = capture("web", build)
    path = path_of(trace)
    answers = [step for step in sleeps(path.steps) if step.serving]
    assert {function_of(step.actor) for step in answers} == {"net/http.(*conn).serve"}
    assert length(answers) > 25 * MS  # any two of the three in a row
    assert all("main.answer" in [frame.function for frame in step.stack] for step in answers)
    last = parks(trace, trace.main, "condition")
    fetches = {fetch.id for fetch in named(trace, "main.fetch")}
    assert len(fetches) == 5
    assert [wait.waker_id for wait in last if wait.waker_id in fetches][-1] in {
        step.actor.id for step in path.steps
    }


def test_a_pipeline_leads_to_its_slow_stage(capture, build):
    trace = capture("pipeline", build)
    (slow,) = named(trace, "main.resize")
    assert [step.actor.id for step in sleeps(path_of(trace).steps)] == [slow.id] * 12
    (parser,) = named(trace, "main.parse")
    assert slow.id in {wait.waker_id for wait in parks(trace, parser, "condition")}


def test_an_early_finisher_of_a_wait_group_has_slack(capture, build):
    trace = capture("group", build)
    (early,), (late,) = named(trace, "main.early"), named(trace, "main.late")
    path = path_of(trace)
    assert [wait.waker_id for wait in parks(trace, trace.main, "join")] == [late.id]
    assert long_sleeps(path.steps)[-1].actor.id == late.id
    assert early.id in with_slack(path, 40 * MS)


def test_a_select_leads_to_the_case_that_it_took(capture, build):
    trace = capture("select", build)
    (sender,), (receiver,) = named(trace, "main.sender"), named(trace, "main.receiver")
    received, sent, timed_out = parks(trace, trace.main)[-3:]
    assert (received.waker_id, sent.waker_id) == (sender.id, receiver.id)
    assert re.fullmatch(r"chan 0x\w+", sent.resource)
    assert sent.resource != received.resource
    assert (timed_out.cause, timed_out.waker_id) == ("timer", None)
    assert sent.start_ns + sent.dur_ns < timed_out.due_ns - 30 * MS < timed_out.start_ns
    # Waiting to send is waiting for room, so the path visits the receiver and comes back.
    (step,) = [step for step in sleeps(path_of(trace).steps) if step.actor.id == receiver.id]
    assert [via.actor.id for via in step.via] == [trace.main.id]


@pytest.mark.parametrize(
    ("scene", "kind", "nameless"),
    [
        ("mutex", "mutex", "sync.Mutex"),
        ("rwmutex", "rwlock", "sync.RWMutex"),
        ("semaphore", "semaphore", "chan"),
    ],
)
def test_a_lock_leads_to_its_holder(capture, build, scene, kind, nameless):
    trace = capture(scene, build)
    holders, waits = named(trace, "main.hold"), parks(trace, trace.main, "lock")
    assert [wait.waker_id for wait in waits] == [holder.id for holder in holders] != []
    (name,) = {wait.resource for wait in waits}
    has_symbol = scene == "mutex" and build != "stripped"
    assert re.fullmatch("main.registry" if has_symbol else rf"{nameless} 0x\w+", name)
    query = "SELECT type FROM locks JOIN lock_waits ON lock = name WHERE actor_id = ?"
    assert trace.column(query, trace.main.id).count(kind) == len(waits)
    frames = [frame for frame in trace.frames(waits[0].stack_id) if "permits" not in frame.function]
    assert site_of(frames) == place_of("waits for the lock")
    assert [
        (step.actor.id, [(via.actor.id, via.cause) for via in step.via])
        for step in sleeps(path_of(trace).steps)
    ] == [(holder.id, [(trace.main.id, "lock")]) for holder in holders]


def test_an_overdue_timer_leads_to_the_goroutine_that_kept_the_processor(capture, build):
    trace = capture("overdue", build)
    (hog,) = named(trace, "main.hog")
    waits = parks(trace, trace.main, "timer")
    assert len(waits) == 3
    assert all(wait.dur_ns <= 2 * MS for wait in waits)
    steps = between(path_of(trace).steps, waits[0].due_ns, trace.main.end_ns)
    report = json.loads(succeed(WHYWAIT, "report", trace.file, "--json", "--actor", trace.main.id))
    assert "blocked-loop" not in [finding["kind"] for finding in report["findings"]]
    behind = [step for step in steps if step.actor.id == hog.id]
    assert length(behind) > 2 * MS
    assert {(step.via[0].actor.id, step.via[0].cause) for step in behind} == {
        (trace.main.id, "queue")
    }


def test_a_deadline_is_a_timer_though_a_goroutine_delivers_it(capture, build):
    trace = capture("deadline", build)
    (wait,) = parks(trace, trace.main, "timer")
    assert wait.waker_id is None
    assert trace.main.start_ns < wait.due_ns - 60 * MS < wait.start_ns


def test_a_system_call_blocks_its_goroutine_and_leads_to_the_writer(capture, build):
    trace = capture("syscall", build)
    (writer,) = named(trace, "main.pipeWriter")
    query = "SELECT * FROM waits WHERE actor_id = ? AND cause = 'pipe' ORDER BY start_ns"
    wait = trace.rows(query, trace.main.id)[-1]
    assert (wait.syscall, wait.waker_id) == ("read", writer.id)
    assert site_of(trace.frames(wait.stack_id)) == place_of("blocks in the kernel")
    assert [step.actor.id for step in sleeps(path_of(trace).steps)] == [writer.id]


def test_a_full_socket_leads_to_its_reader(capture, build):
    trace = capture("full", build)
    (reader,) = named(trace, "main.slowReader")
    assert reader.id in {wait.waker_id for wait in parks(trace, trace.main, "socket")}
    steps = [step for step in path_of(trace).steps if step.actor.id == reader.id]
    assert (trace.main.id, "socket") in {(via.actor.id, via.cause) for s in steps for via in s.via}


def test_time_lost_to_the_collector_has_its_own_cause(capture, build):
    trace = capture("collector", build)
    query = "SELECT resource FROM waits WHERE actor_id = ? AND cause = 'gc'"
    lost = trace.column(query, trace.main.id)
    assert {"stop the world", "collection"} <= set(lost)
    assert lost.count("stop the world") >= trace.measured["collections"] > 0
    assert length([step for step in path_of(trace).steps if step.cause == "gc"]) > 0
    assert trace.main.unknown_ns == 0


def compare_with_execution_trace(folder):
    trace = record_whole(folder / "traced.db", program("scenes", "old"), "traced", "go.trace")
    (trace.pid,) = trace.column("SELECT pid FROM actors WHERE name = 'main.main'")
    theirs = go_trace.goroutines(toolchain("old"), folder / "go.trace")
    everyone = goroutines(trace)
    first = [function_of(each) for each in everyone].index("runtime/trace.Start.func1")
    ours = everyone[first:]
    assert len(ours) == len(theirs) > 20
    # The members come in a known order. Our timers end when due, and theirs when they fire.
    members = [pair for pair in zip(ours, theirs, strict=True) if "member" in pair[0].name]
    assert len(members) == 6
    pairs = []
    for member, their_waits in members:
        waits = parks(trace, member)
        assert [wait.cause for wait in waits] == [cause for cause, _ in their_waits]
        pairs += [
            (w.dur_ns, ns) for w, (_, ns) in zip(waits, their_waits, strict=True) if w.waker_id
        ]
    assert len(pairs) > 10
    # A thread may lose its CPU between the two clocks' readings.
    assert statistics.median(abs(one - other) / other for one, other in pairs) < 0.1


def test_counts_and_blocked_time_agree_with_the_execution_trace(folder):
    # On an overloaded machine the comparison has failed, rarely. A real difference fails twice.
    try:
        compare_with_execution_trace(folder)
    except (AssertionError, StopIteration):
        compare_with_execution_trace(folder)


@pytest.mark.parametrize("build", ["new", "old-stripped-pie"])
def test_programs_that_call_c(capture, build):
    trace = capture("mixed", build)
    in_c, in_go = sleeps(path_of(trace).steps)[-2:]
    assert function_of(in_c.actor) == "main.sleepInC"
    assert "usleep" in [frame.function for frame in in_c.stack]
    assert function_of(in_go.actor) == "main.sleepInGo"
    assert site_of(in_go.stack) == place_of("sleeps in Go")


def test_the_path_of_go_run_leads_through_the_programs_goroutines(folder):
    source, environment = SOURCES / "go", os.environ | builder["ENVIRONMENT"]
    command = ["env", "-C", source, toolchain("old"), "run", "./scenes", "mutex"]
    trace = record_whole(folder / "run.db", *command, env=environment)
    assert "written in Go" not in trace.errors
    (step,) = [step for step in sleeps(trace.path().steps) if "main.hold" in step.actor.name]
    assert (step.via[0].actor.name, step.via[0].cause) == ("main.main", "lock")
    (lock,) = trace.rows("SELECT * FROM locks WHERE name LIKE '%main.contend%'")
    assert lock.collisions == 1
    assert lock.path_ns >= length([step])


def test_a_run_that_a_signal_ends_is_explained_by_its_main_goroutine(folder):
    file, command = folder / "hung.db", [program("scenes", "new"), "stuck"]
    with started(WHYWAIT, "record", "-o", file, "--", *command) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        time.sleep(0.2)
        recorder.terminate()
        assert recorder.wait() == 128 + signal.SIGTERM
    trace = Trace(file)
    last = trace.path().steps[-1]
    assert (last.actor.name, last.state, last.cause) == ("main.main", "waiting", "condition")
    assert "lock" in {step.cause for step in trace.path("--actor", "main.lockBoth").steps}


@pytest.mark.parametrize("build", ["old", "stripped"])
def test_attaching_finds_parked_goroutines_and_leaves_the_program_running(folder, build):
    file = folder / f"attached-{build}.db"
    with started(program("scenes", build), "stuck") as running:
        assert running.stdout.readline() == "ready\n"
        with started(WHYWAIT, "record", "-o", file, "-p", running.pid) as recorder:
            assert "recording" in recorder.stderr.readline()
            time.sleep(0.3)
            recorder.send_signal(signal.SIGINT)
            errors = recorder.communicate()[1]
        assert (running.poll(), recorder.returncode) == (None, 0), errors
    trace = Trace(file)
    trace.pid = running.pid
    (first,), (second,) = [parks(trace, each, "lock") for each in named(trace, "main.lockBoth")]
    assert first.resource != second.resource
    assert ("main.registry" in (first.resource, second.resource)) == (build == "old")
    assert site_of(trace.frames(first.stack_id)) == place_of("never gets it")
    (ticker,), ticks = named(trace, "main.keepTicking"), named(trace, "main.tick")
    assert {tick.parent_id for tick in ticks[1:]} == {ticker.id}
    assert {wait.waker_id for wait in parks(trace, ticker, "condition")} & {t.id for t in ticks}


@pytest.mark.parametrize("build", ["new", "old"])
def test_the_program_notices_nothing_even_if_the_recorder_is_killed(folder, build):
    command = [program("scenes", build), "stress"]
    alone = run(*command, input="abcd")
    assert (alone.returncode, len(alone.stdout.splitlines())) == (7, 4)
    trace = record_whole(folder / f"stress-{build}.db", *command, input="abcd", status=7)
    assert trace.output == alone.stdout
    assert trace.column("SELECT count(*) FROM actors WHERE kind = 'task'")[0] > 1600

    reporting = ["sh", "-c", '"$@"; echo "status $?"', "sh", *command]
    with started(WHYWAIT, "record", "-o", folder / "killed.db", "--", *reporting) as recorder:
        recorder.stdin.write("abc")
        recorder.stdin.flush()
        first = recorder.stdout.readline()
        recorder.kill()
        recorder.stdin.write("d")
        recorder.stdin.close()
        assert first + recorder.stdout.read() == alone.stdout + "status 7\n"


@pytest.mark.parametrize(
    ("known", "unknown", "reason"),
    [
        (b"\x0catomicstatus", b"\x0catomicstatue", "lays out a goroutine in an unknown way"),
        (b"runtime.park_m\0", b"runtime.park_x\0", "has an unknown scheduler"),
    ],
    ids=["layout", "scheduler"],
)
def test_an_unknown_runtime_gives_threads_and_one_line(folder, known, unknown, reason):
    future = folder / "future"
    future.write_bytes(program("scenes", "stripped").read_bytes().replace(known, unknown))
    future.chmod(0o755)
    trace = record(folder / "future.db", *in_sequence([future, "syscall"], [future, "syscall"]))
    (line,) = [line for line in trace.errors.splitlines() if re.match("whywait: .* in Go", line)]
    assert reason in line
    assert trace.rows("SELECT * FROM actors WHERE kind = 'task'") == []
    # Its threads still have Go's stacks.
    stack, *_ = trace.column("SELECT stack_id FROM waits WHERE cause = 'pipe'")
    assert site_of(trace.frames(stack)) == place_of("blocks in the kernel")


def test_an_unknown_table_gives_threads_and_one_line(folder):
    source = """
        __attribute__((section(".go.buildinfo"), used)) static char info[32] = "\\xff Go buildinf:";
        int main(void) { return 0; }
    """
    succeed("cc", "-xc", "-o", folder / "ancient", "-", input=source)
    trace = record(folder / "ancient.db", folder / "ancient")
    assert "is written in Go, but its version is unknown" in trace.errors
    assert trace.rows("SELECT * FROM actors WHERE kind = 'task'") == []
