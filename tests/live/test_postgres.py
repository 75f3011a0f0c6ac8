"""Debian's PostgreSQL: one transaction blocked on another's row lock."""

import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import MS, SCALE, is_in, length, started, succeed, wait_until
from servers import document, free_port, group_at, recorded, share, succeeds, unknown_share

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/bin"))
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
UPDATE = "UPDATE stock SET count = count + 1;"


@pytest.fixture(scope="module")
def data(folder):
    data = folder / "data"
    data.mkdir()
    shutil.chown(data, "nobody")
    options = ["--no-sync", "--auth=trust", "--username=test", "--locale=C"]
    succeed(*AS_NOBODY, PROGRAMS / "initdb", *options, data, cwd=folder)
    return data


def say(session, statements):
    session.stdin.write(f"{statements}\n\\echo done\n")
    session.stdin.flush()


def hear(session):
    return [line.strip() for line in iter(session.stdout.readline, "done\n")]


def ask(session, statements):
    say(session, statements)
    return hear(session)


@pytest.fixture(scope="module", params=["launched", "attached"])
def postgres(request, folder, data):
    """The holder first sits idle in its transaction, and then sleeps in a query."""
    port = free_port()
    command = [*AS_NOBODY, PROGRAMS / "postgres", "-D", data, "-p", port, "-h", "127.0.0.1"]
    command += ["-k", data, "-F", "-c", "log_min_messages=fatal"]
    # The waiter then wakes once, in the middle of its wait, to look for a deadlock.
    command += ["-c", f"deadlock_timeout={350 * SCALE}"]
    host = "127.0.0.1" if request.param == "launched" else data
    where = ["-h", host, "-p", port, "-U", "test", "-d", "postgres"]
    psql = [PROGRAMS / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *where]

    def is_ready():
        return succeeds(PROGRAMS / "pg_isready", *where)

    file = folder / f"{request.param}.db"
    with (
        recorded(request.param, file, command, is_ready, signal.SIGINT) as recording,
        started(*psql) as holder,
        started(*psql) as waiter,
    ):
        pids = [int(ask(session, "SELECT pg_backend_pid();")[0]) for session in (holder, waiter)]
        ask(holder, "DROP TABLE IF EXISTS stock; CREATE TABLE stock AS SELECT 0 AS count;")
        ask(holder, f"BEGIN; {UPDATE}")
        say(waiter, UPDATE)
        wait_until(lambda: ask(holder, "SELECT count(*) FROM pg_locks WHERE NOT granted;") == ["1"])
        time.sleep(0.2 * SCALE)
        ask(holder, f"SELECT pg_sleep({0.3 * SCALE}); COMMIT;")
        hear(waiter)
    return SimpleNamespace(how=request.param, trace=recording.trace, holder=pids[0], waiter=pids[1])


def test_the_blocked_update_is_the_slowest_request(postgres):
    group = group_at(postgres.trace, "postgres on")
    assert group.slowest[0].actor.pid == postgres.waiter
    assert group.max_ns > 500 * MS * SCALE
    assert unknown_share(postgres.trace, group) < 0.02


def test_its_path_leads_to_what_the_holder_was_doing(postgres):
    path = postgres.trace.path("--request", "slowest")

    def holds_it_up(step):
        waiters = [via.actor.pid for via in step.via[:1] if via.actor and is_in(via, "ProcSleep")]
        return step.actor.pid == postgres.holder and waiters == [postgres.waiter]

    assert share(path, holds_it_up) > 0.6
    held = [step for step in path.steps if holds_it_up(step) and step.state == "waiting"]
    assert length(step for step in held if is_in(step, "secure_read")) > 150 * MS * SCALE
    assert length(step for step in held if is_in(step, "pg_sleep")) > 250 * MS * SCALE


def test_the_report_names_the_holder(postgres):
    report = document("report", postgres.trace, "--request", "slowest")
    lines = [
        line.text for line in report.chain if line.text.startswith(f"postgres/{postgres.holder}")
    ]
    assert any("for a client" in line for line in lines)
    assert any("pg_sleep" in line for line in lines)
    (finding,) = (found for found in report.findings if found.kind == "lock-held-across-wait")
    assert f"postgres/{postgres.holder}" in finding.text
