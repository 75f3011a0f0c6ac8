"""What the report says of a capture whose times may be distorted."""

import sqlite3
from contextlib import closing

import pytest

MS = 1_000_000


@pytest.fixture
def notes(whywait, trace, edit):
    def with_capture(**values):
        edit("DELETE FROM _summaries")
        for key, value in values.items():
            edit("REPLACE INTO capture VALUES (?, ?)", key, value)
        report = whywait.json("report", trace, "--json", "--actor", "pricing-svc", *busy_moment)
        return {note["kind"]: note["text"] for note in report["notes"]}

    query = """SELECT start_ns, end_ns FROM nodes WHERE state = 'running'
               AND actor_id IN (SELECT id FROM actors WHERE name = 'pricing-svc')
               ORDER BY end_ns - start_ns DESC LIMIT 1"""
    with closing(sqlite3.connect(trace)) as database:
        start, end = database.execute(query).fetchone()
    busy_moment = ["--from", f"{start}ns", "--to", f"{end}ns"]
    return with_capture


def test_large_overhead_is_a_warning(notes):
    assert "estimated 40% of" in notes(cpu_ns=100 * MS, overhead_ns=40 * MS)["overhead"]
    assert "overhead" not in notes(cpu_ns=100 * MS, overhead_ns=4 * MS)
    assert "overhead" not in notes(cpu_ns=0, overhead_ns=40 * MS)


def test_overhead_does_not_distort_a_path_that_waits(whywait, trace, edit):
    edit("DELETE FROM _summaries")
    edit("REPLACE INTO capture VALUES ('cpu_ns', 10e6), ('overhead_ns', 4e6)")
    report = whywait.json("report", trace, "--json")
    assert "overhead" not in [note["kind"] for note in report["notes"]]


def test_much_stolen_time_is_noted(notes):
    assert "withheld 90.0 ms" in notes(stolen_ns=90 * MS)["stolen"]
    assert "stolen" not in notes(stolen_ns=10 * MS)
