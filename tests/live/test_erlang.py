"""Erlang and Elixir programs, on the distribution's OTP."""

import json
import os
import platform
import shlex
import signal

import pytest
from harness import MS, SOURCES, WHYWAIT, Trace, in_sequence, length, record, run, started, succeed

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the tracer needs x86-64")
WORKLOADS = SOURCES / "erlang"
# Schedulers that do not spin boot much sooner on a busy machine.
OWN_FLAGS = "+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none -mine kept"
ENVIRONMENT = os.environ | {"ERL_AFLAGS": OWN_FLAGS, "ERL_INETRC": str(WORKLOADS / "inetrc")}
SCENES = ["fan_out", "backlog", "spread", "timers", "signals", "linked", "selective", "table"]


@pytest.fixture(scope="module")
def erl(folder):
    succeed("erlc", "-o", folder, WORKLOADS / "scenes.erl", env=ENVIRONMENT)
    flags = ["plain", "-noshell", "-pa", folder]
    return lambda *scenes: ["erl", *flags, "-run", "scenes", "main", *scenes]


@pytest.fixture(scope="module")
def trace(folder, erl):
    trace = record(folder / "scenes.db", *erl(*SCENES), env=ENVIRONMENT)
    assert "Erlang" not in trace.errors
    return trace


def named(trace, name):
    return trace.rows("SELECT * FROM actors WHERE name = ? ORDER BY start_ns", name)


def sleeps(steps):
    return [step for step in steps if step.cause == "timer" and step.actor.kind == "task"]


def findings(trace, actor):
    report = json.loads(succeed(WHYWAIT, "report", trace.file, "--json", "--actor", actor))
    return {finding["kind"]: json.dumps(finding) for finding in report["findings"]}


def site_of(frames):
    frame = next(frame for frame in frames if frame.function.startswith("scenes:"))
    lines = (WORKLOADS / os.path.basename(frame.file)).read_text().splitlines()
    return lines[frame.line - 1].partition("% ")[2]


def test_processes_are_named_by_registration_or_initial_call(trace):
    parent, calls = trace.actor("fan_out"), named(trace, "scenes:call/2")
    assert [call.parent_id for call in calls] == [parent.id] * 5
    assert parent.parent_id == trace.actor("main").id
    assert len(named(trace, "scenes:init/1")) == 8  # the servers that have no name
    everyone = [parent, *calls, trace.actor("ledger"), trace.actor("code_server")]
    assert {(each.kind, each.runtime, each.unknown_ns) for each in everyone} == {
        ("task", "erlang", 0)
    }


def test_the_run_is_explained_by_the_process_that_halted(trace):
    steps = trace.path().steps
    assert steps[-1].actor.name == "main"
    assert {"ledger", "late", "timers"} <= {step.actor.name for step in sleeps(steps)}


def test_the_fan_out_is_explained_by_process(trace):
    parent, calls = trace.actor("fan_out"), {call.id for call in named(trace, "scenes:call/2")}
    path = trace.path("--actor", "fan_out")
    last = [wait.waker_id for wait in trace.waits("fan_out") if wait.waker_id in calls][-1]
    served = [step for step in sleeps(path.steps) if step.serving]
    assert [(s.actor.name, s.serving[0].actor.id, s.serving[0].cause) for s in served] == [
        ("scenes:backend/1", client, "socket") for client in (last, parent.id, parent.id)
    ]
    assert {site_of(step.stack) for step in served} == {"the backend's sleep"}
    assert length(served[1:]) >= 29 * MS
    read = [wait for wait in trace.waits("fan_out") if wait.cause == "socket"][-1]
    assert read.waker_id == served[-1].actor.id
    assert site_of(trace.frames(read.stack_id)) == "reads the reply"
    # On a busy machine, a call may also be on the path, in another's way.
    beside = {branch.actor.id for branch in path.branches if branch.slack_ns}
    assert beside | {step.actor.id for step in path.steps if step.via} >= calls - {last}


def test_a_slow_server_has_a_backlog_and_several_have_none(trace):
    assert "ledger" in findings(trace, "backlog")["mailbox-backlog"]
    assert "mailbox-backlog" not in findings(trace, "spread")
    steps = sleeps(trace.path("--actor", "backlog").steps)
    assert {step.actor.name for step in steps} == {"ledger"}
    # A caller's two calls are its own. The rest it spent in the mailbox.
    assert len([step for step in steps if not step.via]) == 2
    assert {(v.actor.name, v.cause, v.resource) for step in steps for v in step.via} == {
        ("scenes:caller/1", "queue", "mailbox of ledger")
    }


def test_only_the_sockets_have_requests(trace):
    assert trace.column("SELECT count(*) FROM requests") == [7]


def test_timers_end_when_due_whatever_else_arrives(trace):
    waits = [wait for wait in trace.waits("timers") if wait.cause == "timer"]
    assert [wait.waker_id for wait in waits] == [None] * 3
    # Each is set after the one before was due, and before its own wait begins.
    earliest = [trace.actor("timers").start_ns, waits[0].due_ns, waits[1].due_ns]
    for wait, ms, set_after in zip(waits, (40, 50, 60), earliest, strict=True):
        assert set_after + (ms - 1) * MS < wait.due_ns < wait.start_ns + (ms + 2) * MS


def test_a_selective_receive_leads_to_the_message_that_it_took(trace):
    wait = trace.suspensions("selective")[-1]
    assert (wait.waker_id, wait.resource) == (trace.actor("late").id, "mailbox of selective")
    path = trace.path("--actor", "selective")
    assert [step.actor.name for step in sleeps(path.steps)] == ["late"]
    assert b"secret payload" not in trace.file.read_bytes()


def test_an_exit_signal_leads_to_its_sender(trace):
    sender = trace.actor("signals")
    for victim in "trapping", "killed":
        assert trace.suspensions(victim)[-1].waker_id == sender.id
    assert [step.actor.id for step in sleeps(trace.steps_of("signals"))] == [sender.id] * 2


def test_a_wait_that_leads_nowhere_says_so(trace):
    report = succeed(WHYWAIT, "report", trace.file, "--actor", "bystander")
    assert "until something that was not seen woke it" in report


def test_a_tables_lock_is_in_the_locks_table(trace):
    query = "SELECT lock FROM lock_waits WHERE actor_id = ? ORDER BY dur_ns DESC"
    lock = trace.column(query, trace.actor("writer").id)[0]
    assert trace.column("SELECT type FROM locks WHERE name = ?", lock) == ["lock"]
    assert "ethr_" not in lock


def test_escript_and_elixir(folder):
    commands = [
        ["escript", WORKLOADS / "script.escript", "-a"],
        ["elixir", WORKLOADS / "tasks.exs"],
    ]
    trace = record(folder / "scripts.db", *in_sequence(*commands), env=ENVIRONMENT)
    assert trace.output == '["-a"]\n{40, []}\n'
    assert [wait.cause for wait in trace.waits("timer:sleep/1")][-1] == "timer"
    (step,) = sleeps(trace.path("--actor", "Shop.quote/0").steps)
    assert (step.actor.name, step.serving[0].actor.name) == ("Shop.Prices", "Shop.quote/0")
    assert "Shop.Prices.handle_call/3" in [frame.function for frame in step.stack]


def test_the_program_notices_nothing_even_if_the_recorder_is_killed(folder, erl):
    command = erl("stress")
    alone = run(*command, input="abcd", env=ENVIRONMENT)
    assert (alone.returncode, len(alone.stdout.splitlines())) == (7, 5)
    assert alone.stdout.startswith('{["plain"],{ok,[["kept"]]}}')
    trace = record(folder / "stress.db", *command, input="abcd", status=7, env=ENVIRONMENT)
    assert trace.output == alone.stdout
    assert trace.column("SELECT count(*) FROM actors WHERE kind = 'task'")[0] > 1600

    reporting = ["sh", "-c", '"$@"; echo "status $?"', "sh", *command]
    recording = [WHYWAIT, "record", "-o", folder / "killed.db", "--", *reporting]
    with started(*recording, env=ENVIRONMENT) as recorder:
        recorder.stdin.write("a")
        recorder.stdin.flush()
        first = recorder.stdout.readline() + recorder.stdout.readline()
        recorder.kill()
        recorder.stdin.write("bcd")
        recorder.stdin.close()
        assert first + recorder.stdout.read() == alone.stdout + "status 7\n"


def test_a_programs_own_tracer_sees_only_what_it_asked_for(folder, erl):
    trace = record(folder / "own.db", *erl("own_tracer"), env=ENVIRONMENT)
    assert trace.output == "{['receive'],{flags,['receive']},{flags,[]},{flags,[]}}\n"
    assert "uses tracing itself" in trace.errors


def test_a_tracer_that_came_first_is_kept_and_threads_are_shown(folder):
    first = shlex.quote("erlang:trace(new, true, [procs, {tracer, whereis(init)}])")
    check = 'io:format("~p~n", [erlang:trace_info(new, flags)]), halt()'
    script = f'ERL_AFLAGS="-eval {first} $ERL_AFLAGS" exec erl -noshell -eval {shlex.quote(check)}'
    trace = record(folder / "first.db", "sh", "-c", script, env=ENVIRONMENT)
    assert trace.output == "{flags,[procs]}\n"
    (line,) = [line for line in trace.errors.splitlines() if line.startswith("whywait: Erlang")]
    assert "OTP 25" in line
    assert trace.rows("SELECT * FROM actors WHERE kind = 'task'") == []


def test_attaching_shows_threads_and_says_so(folder, erl):
    file = folder / "attached.db"
    with started(*erl("stress"), env=ENVIRONMENT) as running:
        running.stdout.readline()
        with started(WHYWAIT, "record", "-o", file, "-p", running.pid) as recorder:
            said = [next(line for line in recorder.stderr if "recording" in line)]
            recorder.send_signal(signal.SIGINT)
            said += recorder.stderr
            assert recorder.wait() == 0, said
        assert running.poll() is None
    trace = Trace(file)
    assert "Erlang's processes can only be seen in a program that" in trace.capture["warning_1"]
    assert set(trace.column("SELECT kind FROM actors")) == {"thread"}
