"""The routes of the timeline and of the requests' plot. tests/unit checks the timeline's sums."""

import json
import random
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest


def sums(cells):
    runs = [cells[i : i + 6] for i in range(0, len(cells), 6)]
    return [sum(run[0] * run[column] for run in runs) for column in range(1, 6)]


@pytest.mark.parametrize("subject", [{}, {"actor": "cart"}, {"request": "slowest"}, {"to": "9ms"}])
def test_the_path_across_the_lanes_is_the_subjects(client, subject):
    report = client.document("report", **subject)
    timeline = client.document("timeline", **subject)
    by_state = [report[f"{state}_ns"] for state in ("running", "ready", "waiting", "unknown")]
    assert sums(timeline["path"]["cells"])[:4] == by_state
    on_path = [lane for lane in timeline["lanes"] if lane["critical"]]
    assert on_path == timeline["lanes"][: len(on_path)]
    assert sum(sums(lane["cells"])[4] for lane in on_path) == report["duration_ns"]
    for stay in timeline["path"]["stays"]:
        assert timeline["lanes"][stay["lane"]]["actor"]["id"] == stay["actor_id"]

    stay = max(timeline["path"]["stays"], key=lambda stay: stay["end_ns"] - stay["start_ns"])
    part = {**timeline["walk"]["view"], "from": stay["start_ns"], "to": stay["end_ns"]}
    [only] = client.document("timeline", **part)["path"]["stays"]
    assert only == {**stay, "lane": 0}


@pytest.mark.parametrize(
    ("route", "parameters", "complaint"),
    [
        ("timeline", {"start": "2ms", "end": "1ms"}, "before end"),
        ("timeline", {"end": 0}, "before end"),
        ("timeline", {"end": 2**60}, "not a time"),
        ("timeline", {"cells": 0}, "from 1 to 4096"),
        ("timeline", {"lanes": "many"}, "from 0 to 128"),
        ("latencies", {}, "group"),
        ("latencies", {"group": "nothing"}, "nothing"),
        ("latencies", {"group": 1, "rows": 129}, "from 1 to 128"),
    ],
)
def test_a_bad_window_is_refused(client, route, parameters, complaint):
    response, body = client.get(f"/api/{route}", **parameters)
    assert response.status == 400
    assert complaint in json.loads(body)["error"]


def test_a_replaced_trace_is_read_afresh(client, trace, tmp_path):
    before = client.document("timeline")["lane_count"]
    other = shutil.copy(trace, tmp_path / "other.db")
    with closing(sqlite3.connect(other, isolation_level=None)) as db:
        db.execute(
            "DELETE FROM _lives WHERE actor_id = (SELECT id FROM actors WHERE name = 'cart')"
        )
    shutil.move(other, trace)
    assert client.document("timeline")["lane_count"] == before - 1


@pytest.mark.parametrize(
    "block", [b"", b"\xff" * 99, b"\x04\xff\xff\xff\xff\x0f" * 9, None, "text"]
)
def test_damaged_tracks_are_survived(client, edit, block):
    for actor in 0, 1:
        for start in -(2**63), 5, 2**63 - 1:
            edit("REPLACE INTO _tracks VALUES (?, ?, ?)", actor, start, block)
    timeline = client.document("timeline")
    length = timeline["end_ns"] - timeline["start_ns"]
    assert sum(sums(timeline["path"]["cells"])) <= length


@pytest.mark.parametrize("seed", range(4))
def test_every_request_is_in_its_bin(client, trace, seed):
    chance = random.Random(seed)
    longest = 10 ** chance.randint(1, 10)
    requests = {
        id_: (chance.randint(0, 10**9), int(longest ** chance.random()) - 1)
        for id_ in range(100, 100 + 10 ** (seed % 4))
    }
    with closing(sqlite3.connect(trace)) as db, db:
        db.execute("DELETE FROM _requests WHERE group_id = 1")
        db.executemany(
            "INSERT INTO _requests (id, group_id, start_ns, dur_ns) VALUES (?, 1, ?, ?)",
            [(id_, *times) for id_, times in requests.items()],
        )
    for zoom in {}, {"start": 10**8, "end": 5 * 10**8}:
        plot = client.document("latencies", group=1, columns=7, rows=chance.randint(1, 128), **zoom)
        expected = defaultdict(list)
        for start, ns in requests.values():
            if not zoom or zoom["start"] <= start < zoom["end"]:
                [row] = [i for i, r in enumerate(plot["rows"]) if r["from_ns"] <= ns < r["to_ns"]]
                expected[(start - plot["start_ns"]) // plot["column_ns"], row].append(ns)
        assert {(b["column"], b["row"]): (b["count"], b["dur_ns"]) for b in plot["bins"]} == {
            place: (len(times), max(times)) for place, times in expected.items()
        }
        assert all(requests[b["id"]] == (b["start_ns"], b["dur_ns"]) for b in plot["bins"])


def test_the_lives_of_namesakes_can_be_plotted(client, edit):
    edit("UPDATE _actors SET name = 'call' WHERE name IN ('cart', 'stock', 'pricing')")
    assert {"name": "call", "count": 3} in client.document("groups")["tasks"]
    plot = client.document("latencies", task="call")
    [group] = client.document("requests", task="call")["groups"]
    slowest = max(plot["bins"], key=lambda each: each["dur_ns"])
    report = client.document("report", **{plot["subject_key"]: slowest["id"]})
    assert report["duration_ns"] == slowest["dur_ns"] == group["max_ns"]


@pytest.mark.parametrize("command", ["locks", "requests"])
def test_a_route_gives_what_its_command_prints(client, whywait, trace, command):
    assert client.document(command) == whywait.json(command, trace, "--json")
