"""Node's tasks, on the Node on PATH and the one in .cache/. WHYWAIT_NODES lists more."""

import json
import os
import shutil

import pytest
from harness import (
    IN_GUEST,
    MS,
    ROOT,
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
    succeed,
)

PROGRAMS = SOURCES / "node"
SCRIPT = PROGRAMS / "scenes.cjs"
NODES = {"default": shutil.which("node"), "newest": ROOT / ".cache/node-26/bin/node"}
NODES |= {path: path for path in os.environ.get("WHYWAIT_NODES", "").split(":") if path}
FAN_OUTS = ["tcpFanOut", "httpFanOut", "fetchFanOut"]
SCENES = [*FAN_OUTS, "bareFanOut", "joinedInOrder", "raced", "startedEarly", "handedOver"]
SCENES += ["thenChain", "overdueTimer", "lateReply", "refreshedTimer", "pooled", "threaded"]
SCENES += ["subprocess", "syncSubprocess"]
UNIT = (8 if IN_GUEST else 2) * MS  # as in scenes.cjs


def supported(name):
    """Debian 12 has Node 18, and ./dev needs micromamba to fetch another. In CI, a skip fails."""
    node = NODES[name]
    if name == "newest" and not node.exists():
        pytest.skip(f"{node} is missing")
    if int(succeed(node, "--version").split(".")[0].removeprefix("v")) < 20:
        pytest.skip(f"{node} is older than Node 20")
    return node


@pytest.fixture(scope="module", params=NODES)
def node(request):
    return supported(request.param)


def with_pool(size):
    return {**os.environ, "UV_THREADPOOL_SIZE": str(size)}


@pytest.fixture(scope="module")
def scenes(node, folder):
    # Optimising fetch's parser would take more CPU than all the scenes.
    command = [node, "--liftoff-only", SCRIPT, *SCENES]
    return record(folder / "scenes.db", *command, env=with_pool(1))


def waiters(steps):
    """Who queued behind these steps. Any of them may also have held one of libuv's own locks."""
    vias = [via for step in steps for via in step.via[:1]]
    return {(via.actor.name, via.cause) for via in vias if via.cause not in ("lock", "futex")}


def beside(path):
    """Tasks with slack. On a busy machine, some end while the path is queued behind them."""
    with_slack = {branch.name for branch in path.branches if branch.slack_ns}
    return with_slack | names(step for step in path.steps if step.via)


def assert_threads_only(trace, reason):
    (line,) = (line for line in trace.errors.splitlines() if line.startswith("whywait: Node"))
    assert reason in line
    assert not trace.rows("SELECT * FROM actors WHERE runtime IS NOT NULL")


def findings(trace, kind):
    report = json.loads(succeed(WHYWAIT, "report", trace.file, "--json"))
    return [finding["text"] for finding in report["findings"] if finding["kind"] == kind]


@pytest.mark.parametrize("scene", FAN_OUTS)
def test_a_fan_out_over_sockets_is_explained_by_task(scenes, scene):
    path = scenes.path("--actor", scene)
    sleeps = sleeps_in(path.steps, "queryDatabase")
    assert names(sleeps) == {"pricingService", "otherService"}
    assert length(sleeps) > 65 * UNIT
    assert {step.evidence for step in sleeps} == {"observed"}
    assert {step.actor.pid for step in sleeps} != {scenes.actor(scene).pid}
    assert "pricing" in names(path.steps)
    # On a very busy machine, one of them has been seen to go without a branch.
    assert len({"profile", "cart", "stock", "promos"} & beside(path)) >= 3


def test_a_wait_has_its_await_stack_and_its_socket(scenes):
    query = "SELECT * FROM actors WHERE name = 'pricing' AND parent_id = ?"
    (pricing,) = scenes.rows(query, scenes.actor("tcpFanOut").id)
    (wait,) = scenes.suspensions(pricing)
    assert (wait.cause, "127.0.0.1" in wait.resource) == ("socket", True)
    assert scenes.column("SELECT name FROM actors WHERE id = ?", wait.waker_id) == [
        "pricingService"
    ]
    frames = scenes.frames(wait.stack_id)
    line = line_in(SCRIPT, '  await once(socket, "data"); // the reply')
    assert (frames[0].function, frames[0].line) == ("overTcp", line)
    assert [frame.function for frame in frames[1:4]] == ["pricing", "checkout", "tcpFanOut"]


def test_the_whole_run_leads_through_its_tasks(scenes):
    steps = scenes.path().steps
    assert {"producer", "render"} <= names(sleeps_in(steps, "rest"))
    assert "pricingService" in names(steps)
    assert not [step for step in steps if step.state == "unknown"]


def test_plain_promises_fan_out_too(scenes):
    path = scenes.path("--actor", "bareFanOut")
    sleep = max(sleeps_in(path.steps, "sleep"), key=lambda step: length([step]))
    assert length([sleep]) > 55 * UNIT
    assert sleep.actor.name.startswith("setTimeout in")
    assert sleep.actor.name in beside(path)


def test_a_result_that_came_early_has_slack(scenes):
    path = scenes.path("--actor", "joinedInOrder")
    assert length(sleeps_in(path.steps, "slow")) > 55 * UNIT
    assert not sleeps_in(path.steps, "quick")
    assert "quick" in beside(path)


def test_a_race_leads_to_its_winner(scenes):
    assert names(sleeps_in(scenes.steps_of("raced"), "rest")) == {"quick"}


def test_a_timer_that_was_started_early_has_all_its_time(scenes):
    steps = scenes.steps_of("startedEarly")
    assert not sleeps_in(steps, "rest")
    assert length(sleeps_in(steps, "sleep")) > 55 * UNIT


def test_a_promise_leads_to_whoever_resolved_it(scenes):
    assert names(sleeps_in(scenes.steps_of("handedOver"), "rest")) == {"producer"}


def test_a_chain_of_thens_is_one_task(scenes):
    sleeps = [step for step in scenes.steps_of("thenChain") if step.cause == "timer"]
    assert names(sleeps) == {"thenChain"}
    assert length(sleeps) > 70 * UNIT


def test_an_overdue_timer_leads_to_the_code_that_blocked_the_loop(scenes):
    steps = scenes.steps_of("overdueTimer")
    asleep = sleeps_in(steps, "readSettings")
    busy = [step for step in steps if step.state == "running" and is_in(step, "blocker")]
    busy = [step for step in busy if step.via]
    assert names(asleep) == names(busy) == {"blocker"}
    assert waiters(asleep + busy) == {("overdueTimer", "queue")}
    frames = {(frame.function, frame.line) for step in asleep + busy for frame in step.stack}
    # A step has one stack, and OpenSSL's own code cannot always be unwound.
    query = "SELECT function, line FROM samples JOIN stacks USING (stack_id) WHERE actor_id = ?"
    frames |= {(row.function, row.line) for row in scenes.rows(query, busy[0].actor.id)}
    for function in ("readSettings(units)", "crunchNumbers(units)", "hashPassword()"):
        assert (
            function.partition("(")[0],
            line_in(SCRIPT, f"function {function} {{"),
        ) in frames


def test_a_reply_that_lay_unread_leads_to_the_task_that_blocked_the_loop(scenes):
    steps = scenes.steps_of("lateReply")
    assert names(sleeps_in(steps, "queryDatabase")) == {"otherService"}
    blocked = sleeps_in(steps, "hog")
    assert (names(blocked), waiters(blocked)) == ({"hog"}, {("lateReply", "queue")})


def test_a_refreshed_timer_is_not_overdue(scenes):
    sleeps = [step for step in scenes.steps_of("refreshedTimer") if not step.via]
    assert length(step for step in sleeps if step.cause == "timer") > 200 * MS + 15 * UNIT


def test_a_job_queues_behind_those_in_the_pool(scenes):
    ahead = [step for step in scenes.steps_of("pooled") if step.actor.name == "pbkdf2"]
    assert waiters(ahead) == {("fs", "queue")}
    query = "SELECT name FROM actors WHERE parent_id = ? ORDER BY start_ns"
    assert scenes.column(query, scenes.actor("pooled").id)[:3] == ["pbkdf2", "pbkdf2", "fs"]


def test_a_message_leads_into_its_worker_thread(scenes):
    sleeps = sleeps_in(scenes.steps_of("threaded"), "rest")
    assert {(step.actor.name, step.evidence) for step in sleeps} == {("render", "observed")}
    assert length(sleeps) > 35 * UNIT


@pytest.mark.parametrize("scene", ["subprocess", "syncSubprocess"])
def test_a_subprocess_is_followed(scenes, scene):
    assert "sleep" in names(step for step in scenes.steps_of(scene) if step.cause == "timer")


def stall(node, folder, kind, mode, pool):
    command = [node, PROGRAMS / "stalls.mjs", kind, mode]
    return record(folder / "stall.db", *command, env=with_pool(pool))


def test_a_blocked_loop_is_found(node, folder):
    broken = stall(node, folder, "blocked-loop", "broken", 4)
    assert any("signIn" in text and "ticker" in text for text in findings(broken, "blocked-loop"))
    wait = sleeps_in(broken.steps_of("ticker"), "readSettings")[0]
    assert (wait.actor.name, wait.stack[0].file) == ("signIn", str(PROGRAMS / "stalls.mjs"))
    fixed = stall(node, folder, "blocked-loop", "fixed", 4)
    # A busy machine stalls any loop.
    assert all("for a CPU" in text for text in findings(fixed, "blocked-loop") if "signIn" in text)


def test_an_exhausted_pool_is_found(node, folder):
    broken = stall(node, folder, "pool-exhausted", "broken", 2)
    assert any("pbkdf2" in text for text in findings(broken, "pool-exhausted"))
    fixed = stall(node, folder, "pool-exhausted", "fixed", 4)
    assert not [text for text in findings(fixed, "pool-exhausted") if "pbkdf2" in text]


def test_the_program_notices_nothing_even_if_the_recorder_is_killed(node, folder):
    command = ["sh", "-c", '"$@" 2>&1; echo "status $?"', "sh", node, PROGRAMS / "introspect.cjs"]
    plain = run(*command, input="").stdout
    assert plain.endswith("status 3\n")
    trace = record(folder / "same.db", *command, input="")
    assert trace.output == plain
    assert len(trace.rows("SELECT * FROM actors WHERE name = 'busy'")) >= 2

    with started(WHYWAIT, "record", "-o", folder / "killed.db", "--", *command) as recorder:
        before = "".join(iter(recorder.stdout.readline, "halfway\n"))
        recorder.kill()
        recorder.wait()
        recorder.stdin.close()
        assert before + "halfway\n" + recorder.stdout.read() == plain


def test_npm_start_keeps_the_users_options_and_spares_a_sandbox(folder):
    (folder / "mine.cjs").write_text("globalThis.word = 'mine';\n")
    (folder / "app.js").write_text(
        "async function greet() { await new Promise((r) => setTimeout(r, 9)); console.log(word); }"
        "greet();"
    )
    usage = succeed(supported("default"), "--help")
    permission = "--permission" if "--permission " in usage else None
    sandbox = f"node {permission or '--experimental-permission'} --allow-fs-read={folder}/ app.js"
    scripts = {"start": "node app.js", "poststart": sandbox}
    (folder / "package.json").write_text(json.dumps({"scripts": scripts}))
    environment = {**os.environ, "NODE_OPTIONS": f"--require {folder}/mine.cjs"}
    command = ["npm", "--silent", "--offline", "--no-update-notifier", "--logs-max=0", "start"]
    trace = record(folder / "npm.db", *command, env=environment)
    assert trace.output == "mine\nmine\n"
    assert "timer" in {wait.cause for wait in trace.waits("greet")}


def test_a_sandboxed_node_gets_threads_and_one_line(folder):
    trace = record(folder / "sandboxed.db", supported("newest"), "--permission", "-p", "6 * 7")
    assert trace.output == "42\n"
    assert_threads_only(trace, "permission model")


def test_an_unknown_version_gets_threads_and_one_line(folder):
    (folder / "age.cjs").write_text(
        "Object.defineProperty(process.versions, 'node', {value: '99'})"
    )
    script = 'NODE_OPTIONS="--require ./age.cjs $NODE_OPTIONS" node -e "setTimeout(Date, 9)"'
    assert_threads_only(record(folder / "unknown.db", "sh", "-c", script), "versions 20 to 26")


def test_attaching_gets_threads_and_one_line(folder):
    with started("node", "-e", "console.log(); setTimeout(Date, 600_000)") as program:
        program.stdout.readline()
        result = run(
            WHYWAIT, "record", "-o", folder / "p.db", "-p", program.pid, "--duration", "0.3s"
        )
    assert result.returncode == 0, result.stderr
    assert_threads_only(Trace(folder / "p.db", errors=result.stderr), "whywait launches")
