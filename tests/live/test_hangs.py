"""Programs that hang: owners, cycles and the `deadlock` finding, launched and attached."""

import json

import pytest
from harness import SCALE, WHYWAIT, WORKLOADS, Trace, record, started, succeed

PROGRAMS = WORKLOADS / "locks"


def attach(folder, *prefix, flags=()):
    path = folder / "attached.db"
    path.unlink(missing_ok=True)
    with started(*prefix, PROGRAMS / "hung", cwd=folder) as process:
        assert process.stdout.readline().startswith("hung.child")
        pids = [process.pid]
        for pid in pids:
            with open(f"/proc/{pid}/task/{pid}/children") as children:
                pids += children.read().split()
        targets = ",".join(map(str, pids))
        succeed(WHYWAIT, "record", "-o", path, "-p", targets, "-d", f"{100 * SCALE}ms", *flags)
        process.communicate("\n")
    return Trace(path)


def owners(trace):
    query = """SELECT a.name, o.name AS owner FROM hangs
               JOIN actors a ON a.id = actor_id LEFT JOIN actors o ON o.id = owner_id"""
    return {row.name: row.owner for row in trace.rows(query)}


def check_deadlock(trace):
    finding = json.loads(succeed(WHYWAIT, "report", trace.file, "--json"))["findings"][0]
    assert finding["kind"] == "deadlock"
    for part in ("teller", "auditor", "accounts_lock", "ledger_lock", "transfer (", "audit ("):
        assert part in finding["text"]
    (deadlock,) = json.loads(succeed(WHYWAIT, "locks", trace.file, "--json"))["deadlocks"]
    waits = {wait["actor"]["name"]: wait for wait in deadlock["waits"]}
    assert {name: wait["owner"]["name"] for name, wait in waits.items()} == {
        "teller": "auditor",
        "auditor": "teller",
    }
    assert "transfer" in [frame["function"] for frame in waits["teller"]["stack"]]
    assert "audit" in [frame["function"] for frame in waits["auditor"]["stack"]]


def test_a_deadlock_is_found_in_a_program_that_was_killed(folder):
    trace = record(folder / "killed.db", PROGRAMS / "hung", "die", status=137)
    check_deadlock(trace)
    assert (owners(trace)["hung"], owners(trace)["heir"]) == ("teller", "leaver")
    assert "leaver, which ended without releasing it" in succeed(WHYWAIT, "locks", trace.file)


@pytest.mark.parametrize(
    "prefix", [(), ("unshare", "--pid", "--kill-child", "--mount-proc")], ids=["plain", "container"]
)
def test_a_deadlock_is_found_by_attaching_after_it(folder, prefix):
    trace = attach(folder, *prefix, flags=("--locks", "all"))
    check_deadlock(trace)
    found = owners(trace)
    found.pop("unshare", None)
    assert found == {
        "teller": "auditor",
        "auditor": "teller",
        "hung": "teller",
        "filer": "hung",
        "heir": None,
        "watchdog": None,
    }
    assert all(trace.functions(stack) for stack in trace.column("SELECT stack_id FROM hangs"))
    assert trace.column("SELECT DISTINCT tries FROM locks") == [None]
    assert "launches" in trace.capture["lock_counting"]


def test_a_static_stripped_program_shows_owners_but_no_tries(folder):
    flags = ("--locks", "all")
    trace = record(folder / "bare.db", PROGRAMS / "hung_bare", "die", flags=flags, status=137)
    assert (owners(trace)["auditor"], owners(trace)["heir"]) == ("teller", "leaver")
    assert trace.column("SELECT DISTINCT tries FROM locks") == [None]
    assert "hung_bare did not load the counting library" in trace.errors
