"""format1.db was recorded once, and is never recorded again: every later release must open it."""

from pathlib import Path

import pytest

TRACE = Path(__file__).with_name("format1.db")


@pytest.mark.parametrize("subject", [[], ["--actor", "napper"]])
def test_its_path_is_whole(whywait, subject):
    steps = whywait.json("path", TRACE, "--json", *subject)["steps"]
    (nap,) = (
        step for step in steps if step["cause"] == "timer" and step["actor"]["kind"] == "task"
    )
    assert nap["actor"]["name"] == "napper"
    assert nap["end_ns"] - nap["start_ns"] == pytest.approx(200_000_000, rel=0.02)
    assert "unknown" not in {step["state"] for step in steps}


@pytest.mark.parametrize("command", ["report", "locks", "requests", "whatif"])
def test_each_command_reads_it(whywait, command):
    assert whywait.json(command, TRACE, "--json")["format"].endswith(command)


def test_it_has_every_public_column_of_a_new_trace(whywait, trace):
    query = (
        "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c"
        " WHERE t.name NOT GLOB '_*'"
    )
    old, new = (whywait.json("sql", file, query, "--json")["rows"] for file in (TRACE, trace))
    assert old == new and len(old) > 100
