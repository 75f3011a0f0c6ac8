"""The conflicts table: every kind of lock, its holders, its rank, and exact tries."""

import json
import os
import re
import sys
from types import SimpleNamespace

import pytest
from harness import MS, ROOT, SCALE, SOURCES, WHYWAIT, WORKLOADS, record, run, succeed

PROGRAMS = WORKLOADS / "locks"


def locks(trace, *flags):
    text = succeed(WHYWAIT, "locks", trace.file, "--json", *flags)
    return json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))


def user_locks(trace, *flags):
    return {row.name: row for row in locks(trace, "--type", "user", *flags).locks}


def only(rows, prefix):
    (row,) = [row for name, row in rows.items() if name.startswith(prefix)]
    return row


@pytest.fixture(scope="module")
def kinds(folder):
    programs = f"{PROGRAMS / 'kinds'} && {PROGRAMS / 'standard'}"
    return record(folder / "kinds.db", "sh", "-c", programs)


def test_each_kind_of_lock_is_named_and_counted(kinds, folder):
    rows = {
        name: (row.type, row.instances, row.collisions) for name, row in user_locks(kinds).items()
    }
    expected = {
        "plain_mutex": ("mutex", 1, 1),
        "relay_mutex": ("mutex", 1, 2),
        "cpp_mutex": ("mutex", 1, 1),
        "cpp_shared": ("rwlock", 1, 1),
        str(folder / "whole.lock"): ("file", 1, 1),
        str(folder / "range.lock"): ("file", 1, 1),
    }
    assert {name: rows.get(name) for name in expected} == expected
    # The writer may sleep a second time, behind the reader.
    assert rows["shelf_lock"][:2] == ("rwlock", 1)
    assert rows["shelf_lock"][2] >= 2
    assert rows["malloc arena"][:2] == ("malloc", 1)
    assert kinds.column("SELECT DISTINCT tries FROM locks") == [None]


def test_an_idle_pool_and_joins_are_not_contention(kinds):
    idle = "SELECT id FROM actors WHERE name = 'idler'"
    assert (
        len(kinds.rows(f"SELECT * FROM waits WHERE cause = 'condition' AND actor_id IN ({idle})"))
        == 4
    )
    assert not [name for name in user_locks(kinds) if "pool" in name or "join" in name]


def test_locks_without_a_symbol_are_classed_by_their_takers(kinds):
    rows = user_locks(kinds)
    buckets = only(rows, "mutex in visit_bucket (kinds.c:")
    assert (buckets.instances, buckets.collisions, len(buckets.addresses)) == (4, 4, 4)
    assert sum(bucket.collisions for bucket in buckets.histogram) == 4
    assert only(rows, "mutex in visit_journal (kinds.c:").instances == 1


def test_the_holder_has_its_stack_and_what_it_did(kinds):
    (holder,) = user_locks(kinds)["plain_mutex"].holders
    assert holder.actor.name == "kinds"
    assert "hold_while_asleep" in [frame.function for frame in holder.stack]
    assert re.search(r"slept .*on a timer", holder.text)
    (wait,) = kinds.rows("SELECT * FROM lock_waits WHERE lock = 'plain_mutex'")
    assert "hold_while_asleep" in kinds.functions(wait.holder_stack_id)
    assert "pass_through" in kinds.functions(wait.stack_id)


def test_one_wait_is_divided_among_its_holders(kinds):
    (wait,) = kinds.rows(
        "SELECT * FROM lock_waits WHERE actor_id = ? AND lock = 'relay_mutex'",
        kinds.actor("third").id,
    )
    owners = user_locks(kinds, "--by", "owner", "--thread", "third", "--lock", "relay_mutex")
    assert sorted(name.split()[0] for name in owners) == ["kinds", "second"]
    assert only(owners, "second").wait_ns >= 10 * MS * SCALE
    assert sum(row.wait_ns for row in owners.values()) == wait.dur_ns


def test_a_waiter_that_is_barged_collides_once(kinds):
    query = "SELECT sleeps FROM lock_waits WHERE lock = 'barged_mutex' AND actor_id = ?"
    assert kinds.column(query, kinds.actor("barged").id) == [kinds.measured["barged.sleeps"]]


def test_groupings_and_filters_agree_with_the_table(kinds):
    (total,) = kinds.column("SELECT sum(wait_ns) FROM locks WHERE type NOT LIKE 'kernel%'")
    for by in ("class", "caller", "thread", "address", "owner", "type"):
        assert sum(row.wait_ns for row in user_locks(kinds, "--by", by).values()) == total, by
    assert list(user_locks(kinds, "--caller", "write_shelf")) == ["shelf_lock"]
    assert {row.name for row in locks(kinds, "-Y", "rwlock,file", "-L", "shelf,whole").locks} == {
        "shelf_lock",
        str(kinds.file.parent / "whole.lock"),
    }
    assert list(user_locks(kinds, "--actor", "plain", "--sort", "path"))[0] == "plain_mutex"
    text = succeed(WHYWAIT, "locks", kinds.file, "--lock", "plain_mutex")
    assert all(part in text for part in ("pass_through (kinds.c:", "hold_while_asleep", "#"))


def test_the_lock_that_limits_the_run_ranks_first(folder):
    trace = record(folder / "ranked.db", PROGRAMS / "ranked")
    rows = trace.rows("SELECT * FROM locks WHERE name IN ('gate_lock', 'crowd_lock')")
    gate, crowd = rows
    assert (gate.name, gate.collisions, crowd.path_ns) == ("gate_lock", 5, 0)
    assert crowd.wait_ns > 2 * gate.wait_ns
    assert crowd.duration_pct > 100
    assert 30 * MS * SCALE <= gate.path_ns <= gate.wait_ns <= trace.measured["gate.waited"]
    assert list(user_locks(trace))[0] == "gate_lock"
    assert list(user_locks(trace, "--sort", "total"))[0] == "crowd_lock"


def test_rust_s_locks_are_found_behind_their_futexes(folder):
    target = ROOT / ".cache/locks"
    succeed(
        "cargo",
        "build",
        "--release",
        "--locked",
        "--quiet",
        "--target-dir",
        target,
        cwd=SOURCES / "locks/rust",
    )
    trace = record(folder / "rust.db", target / "release/rust_locks")
    rows = user_locks(trace)
    for name in ("STD_MUTEX", "STD_RWLOCK", "LOT_MUTEX", "LOT_RWLOCK"):
        row = only(rows, f"rust_locks::{name}")
        assert (row.type, row.instances) == (name[4:].lower(), 1)
        assert row.collisions >= 2
    (hang,) = trace.rows("SELECT * FROM hangs WHERE resource LIKE '%STD_STUCK%'")
    assert hang.owner_id is None


def test_the_gil_and_async_locks(folder):
    trace = record(folder / "python.db", sys.executable, SOURCES / "locks/in_python.py")
    rows = user_locks(trace)
    assert (rows["GIL"].type, rows["GIL"].tries) == ("gil", None)
    assert only(rows, "asyncio.Lock in take_both").collisions == 2
    (deadlock,) = locks(trace).deadlocks
    assert {(wait.actor.name, wait.owner.name) for wait in deadlock.waits} == {
        ("forward", "backward"),
        ("backward", "forward"),
    }


@pytest.fixture(scope="module")
def counted(folder):
    environment = {**os.environ, "LD_PRELOAD": "libm.so.6"}
    environment["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    flags = ("--locks", "all")
    return record(
        folder / "counted.db", PROGRAMS / "counted", flags=flags, status=137, env=environment
    )


def test_tries_are_exact_even_if_the_program_is_killed(counted):
    rows = user_locks(counted)
    for name in ("busy_lock", "shelf_lock"):
        assert (rows[name].tries, rows[name].instances) == (counted.measured["busy.tries"], 2)
        assert rows[name].collision_pct == pytest.approx(
            100 * rows[name].collisions / rows[name].tries, rel=1e-4
        )
    cells = only(rows, "mutex in visit_cells")
    assert (cells.instances, cells.tries, cells.collisions) == (10, 30, 0)
    assert (rows["slow_lock"].tries, rows["bell_lock"].tries) == (2, 2)
    assert counted.capture["lock_counting"] == "on"


def test_hold_times_leave_out_condition_waits(counted):
    rows, measured = user_locks(counted), counted.measured
    assert measured["slow.least"] * 0.9 < rows["slow_lock"].held_ns < measured["slow.most"] * 1.1
    assert rows["bell_lock"].held_ns < measured["bell.lasted"] * 1.1 - 10 * MS


def test_the_library_joins_the_user_s_own_and_is_harmless_afterwards(counted):
    preload = re.search("LD_PRELOAD=(.*)", counted.output)[1]
    assert re.fullmatch(r"libm\.so\.6:/\S+/libwhywait-locks\.so", preload)
    environment = {"LD_PRELOAD": preload, "WHYWAIT_LOCK_COUNTERS": "2147483647:1"}
    result = run(PROGRAMS / "counted", env=environment)
    assert (result.returncode, result.stderr) == (-9, "")
    assert "busy.tries" in result.stdout
