"""asyncio's tasks. WHYWAIT_PYTHONS lists more interpreters, which need aiohttp and uvloop."""

import os
import sys

import pytest
from harness import (
    IN_GUEST,
    MS,
    SOURCES,
    WHYWAIT,
    Trace,
    is_in,
    length,
    line_in,
    names,
    record,
    run,
    sleeps_in,
    started,
)

PROGRAMS = SOURCES / "asyncio"
SCRIPT = PROGRAMS / "scenes.py"
PYTHONS = [sys.executable, *filter(None, os.environ.get("WHYWAIT_PYTHONS", "").split(":"))]
LOOPS = ["asyncio", "uvloop"]
SCENES = ["fan_out", "held_lock", "overdue_timer", "group", "queues", "executor", "cancellation"]
SCENES += ["late_reply", "subprocess", "eager", "gil", "gates", "naps", "upload"]
UNIT = (8 if IN_GUEST else 2) * MS  # as in scenes.py


@pytest.fixture(scope="module", params=PYTHONS)
def python(request):
    return request.param


@pytest.fixture(scope="module", params=LOOPS)
def scenes(request, python, folder):
    command = [python, "-B", SCRIPT, request.param, *SCENES]
    return record(folder / "scenes.db", *command)


def waiters(steps):
    return {(step.via[0].actor.name, step.via[0].cause) for step in steps}


def test_a_fan_out_over_sockets_is_explained_by_task(scenes):
    path = scenes.path("--actor", "fan_out")
    sleeps = sleeps_in(path.steps, "query_database")
    assert names(sleeps) == {"pricing-svc", "payment-svc"}
    assert length(sleeps) > 65 * UNIT
    assert {step.evidence for step in sleeps} == {"observed"}
    assert {"pricing", "payment"} <= names(path.steps)
    assert scenes.actor("pricing").pid != scenes.actor("pricing-svc").pid
    slack = {branch.name: branch.slack_ns for branch in path.branches}
    assert all(slack[name] > 0 for name in ("profile", "cart", "stock", "promos"))


def test_a_wait_has_its_await_stack_and_its_socket(scenes):
    (wait,) = (wait for wait in scenes.waits("pricing") if wait.cause == "socket")
    assert "127.0.0.1" in wait.resource
    assert wait.waker_id == scenes.actor("pricing-svc").id
    frames = scenes.frames(wait.stack_id)
    assert frames[0].function == "StreamReader._wait_for_data"
    line = line_in(SCRIPT, "    await reader.readline()  # the reply")
    assert (frames[-1].function, frames[-1].line) == ("call", line)


def test_a_run_is_a_join_on_its_root_task(scenes):
    main = scenes.actor("group").parent_id
    path = scenes.path("--actor", main, "--to", scenes.actor("queues").start_ns)
    assert {"holder", "slow"} <= names(sleeps_in(path.steps, "query_database"))


def test_a_lock_held_across_an_await_leads_to_the_holder(scenes):
    sleeps = sleeps_in(scenes.steps_of("held_lock"), "query_database")
    assert names(sleeps) == {"holder"}
    for step in sleeps:
        assert (step.via[0].actor.name, step.via[0].cause) == ("held_lock", "lock")
        assert step.via[0].resource.startswith("asyncio.Lock")


def test_an_overdue_timer_leads_to_the_code_that_blocked_the_loop(scenes):
    steps = scenes.steps_of("overdue_timer")
    asleep = sleeps_in(steps, "read_settings")
    busy = [step for step in steps if step.state == "running" and is_in(step, "crunch_numbers")]
    assert names(asleep) == names(busy) == {"blocker"}
    assert waiters(asleep + busy) == {("overdue_timer", "queue")}
    assert length(busy) > 20 * UNIT
    innermost, caller = asleep[0].stack[:2]
    assert (innermost.function, innermost.line) == (
        "read_settings",
        line_in(SCRIPT, "def read_settings():") + 1,
    )
    assert (caller.function, caller.line) == (
        "block_loop",
        line_in(SCRIPT, "    read_settings()"),
    )


def test_a_reply_that_lay_unread_leads_to_the_task_that_blocked_the_loop(scenes):
    steps = scenes.steps_of("late_reply")
    assert names(sleeps_in(steps, "query_database")) == {"audit-svc"}
    assert waiters(sleeps_in(steps, "hog")) == {("late_reply", "queue")}


def test_a_task_group_leads_to_its_slowest_task(scenes):
    path = scenes.path("--actor", "group")
    assert names(sleeps_in(path.steps, "query_database")) == {"slow"}
    assert [branch.name for branch in path.branches if branch.slack_ns] == ["quick"]


def test_a_queue_leads_to_its_producer_and_when_full_to_its_consumer(scenes):
    sleeps = sleeps_in(scenes.steps_of("queues"), "query_database")
    assert names(sleeps) == {"producer"}
    assert not sleeps[0].via
    assert sleeps[-1].via[0].resource.startswith("asyncio.Queue")


def test_semaphores_events_and_conditions_lead_to_whoever_opened_them(scenes):
    waits = [wait for wait in scenes.waits("gates") if "asyncio." in (wait.resource or "")]
    assert [(wait.cause, wait.resource.split()[0]) for wait in waits] == [
        ("lock", "asyncio.Semaphore"),
        ("condition", "asyncio.Event"),
        ("condition", "asyncio.Condition"),
    ]
    assert {wait.waker_id for wait in waits} == {scenes.actor("gatekeeper").id}
    assert names(sleeps_in(scenes.steps_of("gates"), "query_database")) == {"gatekeeper"}


def test_gathered_sleeps_are_five_branches(scenes):
    path = scenes.path("--actor", "naps")
    (slowest,) = {step.actor.id for step in sleeps_in(path.steps, "sleep")}
    assert length(sleeps_in(path.steps, "sleep")) > 69 * UNIT
    beside = {branch.actor.id for branch in path.branches if branch.slack_ns}
    assert len(beside - {slowest}) == 4


def test_a_wait_for_room_in_a_socket_leads_to_its_reader(scenes):
    reader = scenes.actor("late-reader").id
    wait = next(w for w in scenes.waits("upload") if (w.cause, w.waker_id) == ("socket", reader))
    path = scenes.path("--actor", "upload", "--to", wait.start_ns + wait.dur_ns + 1)
    (sleep,) = sleeps_in(path.steps, "query_database")
    assert sleep.actor.id == reader
    assert waiters([sleep]) == {("upload", "socket")}


def test_a_wait_for_a_connection_names_its_address(scenes):
    wait = next(wait for wait in scenes.waits("upload") if wait.context == "driver")
    if "uvloop" not in scenes.capture["command"].split():
        assert wait.cause == "socket"
        assert wait.resource.startswith("a connection to 127.0.0.1:")
    assert wait.waker_id in (None, scenes.actor("late-reader").id)


def test_an_executor_job_queues_behind_the_one_before(scenes):
    steps = scenes.steps_of("executor")
    (first,) = sleeps_in(steps, "first_job")
    (second,) = sleeps_in(steps, "second_job")
    assert (first.via[0].actor.name, first.via[0].cause) == ("second_job", "queue")
    assert (second.actor.name, second.via) == ("second_job", [])


def test_neither_a_timeout_nor_a_canceller_is_taken_for_a_holder(scenes):
    timeout, cancelled = scenes.suspensions("cancellation")[:2]
    assert (timeout.cause, timeout.waker_id) == ("timer", None)
    assert (cancelled.cause, cancelled.resource) == ("future", "cancellation")
    assert cancelled.waker_id == scenes.actor("canceller").id


def test_a_subprocess_is_followed(scenes):
    steps = scenes.steps_of("subprocess")
    assert "sleep" in names(step for step in steps if step.cause == "timer")


def test_an_eager_task_is_followed(scenes):
    assert names(sleeps_in(scenes.steps_of("eager"), "query_database")) == {"early"}


def test_a_wait_for_the_gil_leads_to_its_holder(scenes):
    steps = scenes.steps_of("nap")
    behind = [s for s in steps if any((v.cause, v.resource) == ("lock", "GIL") for v in s.via)]
    holding = [step for step in behind if step.actor.name == "spin_until"]
    # A sleep ends with a wait of one switch interval, which is 5 ms, unless the holder is off CPU.
    assert length(holding) > 4 * MS


def test_one_path_runs_from_an_http_client_into_its_server(python, folder):
    client, server = ([python, "-B", PROGRAMS / f"http_{end}.py"] for end in ("client", "server"))
    trace = record(folder / "http.db", *client, *server)
    assert trace.output == "priced\n"
    steps = trace.steps_of("fetch")
    (sleep,) = sleeps_in(steps, "price")
    assert sleep.evidence == "observed"
    assert sleep.actor.pid != trace.actor("fetch").pid
    place = steps.index(sleep)
    assert "fetch" in names(steps[:place]) & names(steps[place:])


def test_a_server_outside_the_capture_is_named_by_its_address(python, folder):
    with started(python, "-B", PROGRAMS / "http_server.py") as server:
        port = server.stdout.readline().strip()
        trace = record(folder / "out.db", python, PROGRAMS / "http_client.py", "echo", port)
    waits = [step for step in trace.steps_of("fetch") if step.state == "waiting"]
    longest = max(waits, key=lambda step: length([step]))
    assert (longest.actor.name, longest.cause) == ("fetch", "socket")
    assert f"127.0.0.1:{port}" in longest.resource


@pytest.mark.parametrize("loop", LOOPS)
def test_the_program_notices_nothing_even_if_the_recorder_is_killed(python, loop, folder):
    command = [python, "-B", PROGRAMS / "introspect.py", loop]
    command = ["sh", "-c", '"$@" 2>&1; echo "status $?"', "sh", *command]
    plain = run(*command, input="\n").stdout
    assert plain.endswith("status 3\n")
    trace = record(folder / "same.db", *command, input="\n")
    assert trace.output == plain
    # A task, a forked child's on the standard loop, and one in each of three threads.
    assert len(trace.rows("SELECT * FROM actors WHERE name = 'busy'")) == 4 + (loop == "asyncio")

    with started(WHYWAIT, "record", "-o", folder / "killed.db", "--", *command) as recorder:
        before = "".join(iter(recorder.stdout.readline, "halfway\n"))
        recorder.kill()
        recorder.wait()
        recorder.stdin.close()
        assert before + "halfway\n" + recorder.stdout.read() == plain


@pytest.mark.parametrize("loop", LOOPS)
def test_a_program_that_meddles_with_its_loop_sees_what_it_would_untraced(python, loop, folder):
    command = ["sh", "-c", '"$@" 2>&1', "sh", python, "-B", PROGRAMS / "meddle.py", loop]
    plain = run(*command).stdout
    assert plain.endswith("at shutdown\n")
    trace = record(folder / "meddle.db", *command)
    assert trace.output == plain
    seen = trace.column("SELECT name FROM actors WHERE runtime = 'asyncio'")
    assert {"look_at_methods", "apart", "spin", "?" * 600} <= set(seen)
    assert seen.count("schedule_from_finalisers_and_signals.<locals>.wait_for") == 300


@pytest.mark.parametrize("loop", LOOPS)
def test_neither_reference_counts_nor_memory_grow(python, loop, folder):
    trace = record(folder / "growth.db", python, "-B", PROGRAMS / "growth.py", loop)
    rounds, threads = trace.measured["rounds"], trace.measured["threads"]
    assert len(trace.rows("SELECT id FROM actors WHERE name = 'hold'")) > 3 * rounds + threads
    # Less than one a thread or a round. The interpreter's own caches account for a few.
    assert trace.measured["references"] < threads / 2
    assert trace.measured["blocks"] < rounds * 3 / 4
    assert trace.measured["bytes"] < threads * 4096


def test_the_programs_own_sitecustomize_still_runs(folder):
    (folder / "sitecustomize.py").write_text("word = 'mine'\n")
    code = "import sys; print(sys.modules['sitecustomize'].word, sys.path[1])"
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    trace = record(folder / "own.db", sys.executable, "-B", "-c", code, env=environment)
    assert trace.output == f"mine {folder}\n"


def assert_threads_only(trace, reason):
    (line,) = (line for line in trace.errors.splitlines() if line.startswith("whywait: asyncio"))
    assert reason in line
    assert not trace.rows("SELECT * FROM actors WHERE runtime IS NOT NULL")


@pytest.mark.parametrize("flag", ["-E", "-I", "-S"])
def test_an_isolated_python_gets_threads_and_one_line(folder, flag):
    code = "import asyncio; asyncio.run(asyncio.sleep(0.1))"
    assert_threads_only(record(folder / "isolated.db", sys.executable, flag, "-c", code), flag)


def test_a_python_that_cannot_load_the_extension_gets_threads_and_one_line(folder):
    code = (
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    if event == 'import' and 'whywait_asyncio.so' in str(arguments[1]):\n"
        "        raise ImportError\n"
        "sys.addaudithook(refuse)\n"
        "import asyncio\n"
        "print(asyncio.run(asyncio.sleep(0.01, 'unharmed')))"
    )
    trace = record(folder / "refused.db", sys.executable, "-c", code)
    assert trace.output == "unharmed\n"
    assert_threads_only(trace, "load an extension")


def test_attaching_gets_threads_and_one_line(folder):
    code = "import asyncio; print(flush=True); asyncio.run(asyncio.sleep(600))"
    with started(sys.executable, "-c", code) as program:
        program.stdout.readline()
        result = run(
            WHYWAIT, "record", "-o", folder / "p.db", "-p", program.pid, "--duration", "0.3s"
        )
    assert result.returncode == 0, result.stderr
    assert_threads_only(Trace(folder / "p.db", errors=result.stderr), "whywait launches")
