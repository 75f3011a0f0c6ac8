"""The formats of other tools, read as those tools read them."""

from collections import Counter, defaultdict
from itertools import pairwise

import pytest

SUBJECTS = [[], ["--actor", "cart"], ["--from", "5ms", "--to", "50ms"]]


def nanoseconds(microseconds):
    """As the releases of Perfetto that truncate."""
    return int(microseconds * 1000)


def slices_by_track(events):
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            start = nanoseconds(event["ts"])
            slice_ = {**event, "start": start, "end": start + nanoseconds(event["dur"])}
            tracks[event["pid"], event["tid"]].append(slice_)
    return tracks


def track_names(events):
    named = [event for event in events if event["name"] == "thread_name"]
    return {(event["pid"], event["tid"]): event["args"]["name"] for event in named}


@pytest.mark.parametrize("subject", SUBJECTS)
def test_perfetto_has_the_path_and_every_node(whywait, trace, subject):
    events = whywait.json("export", trace, *subject, "--format", "perfetto")["traceEvents"]
    tracks, names = slices_by_track(events), track_names(events)
    assert set(tracks) == set(names)
    for slices in tracks.values():
        assert all(first["end"] == second["start"] for first, second in pairwise(slices))

    [path] = [tracks.pop(track) for track in names if names[track] == "Critical path"]
    steps = whywait.json("path", trace, *subject, "--json")["steps"]
    assert [(s["start"], s["end"], s["cat"], s["args"]["actor_id"]) for s in path] == [
        (step["start_ns"], step["end_ns"], step["state"], step["actor"]["id"]) for step in steps
    ]
    nodes = whywait.json("export", trace, *subject, "--format", "dag")["nodes"]
    assert {(s["args"]["node_id"], s["cat"]) for slices in tracks.values() for s in slices} == {
        (node["id"], node["state"]) for node in nodes
    }


@pytest.mark.parametrize("subject", SUBJECTS)
def test_flows_join_the_slices_that_edges_join(whywait, trace, subject):
    events = whywait.json("export", trace, *subject, "--format", "perfetto")["traceEvents"]
    tracks = slices_by_track(events)

    def ends(phase):
        return {
            event["id"]: (slice_["args"]["node_id"], event["name"])
            for event in events
            if event["ph"] == phase
            for slice_ in tracks[event["pid"], event["tid"]]
            if slice_["start"] <= nanoseconds(event["ts"]) < slice_["end"]
        }

    starts, finishes = ends("s"), ends("f")
    assert len(starts) == len(finishes) == sum(event["ph"] == "s" for event in events) > 0
    flows = {(source, *finishes[id_]) for id_, (source, _) in starts.items()}
    edges = {
        (edge["from"], edge["to"], edge["kind"])
        for edge in whywait.json("export", trace, *subject, "--format", "dag")["edges"]
        if edge["kind"] not in ("sequence", "queued_behind")
    }
    assert flows <= edges if subject else flows == edges


def folded(whywait, trace, *subject):
    lines = whywait.text("export", trace, *subject, "--format", "folded").splitlines()
    pairs = [line.rsplit(" ", 1) for line in lines]
    assert len(dict(pairs)) == len(pairs)
    return Counter({tuple(stack.split(";")): int(ns) for stack, ns in pairs})


@pytest.mark.parametrize("subject", SUBJECTS)
def test_folded_stacks_sum_to_the_subject(whywait, trace, subject):
    stacks = folded(whywait, trace, *subject)
    report = whywait.json("report", trace, *subject, "--json")
    assert stacks.total() == report["duration_ns"]
    running = sum(ns for stack, ns in stacks.items() if stack[-1] == "[running]")
    assert running == report["running_ns"]


def test_a_server_stands_on_the_call_that_waited_for_it(whywait, trace):
    [(stack, _)] = folded(whywait, trace).most_common(1)
    order = ["pricing", "call_service", "[socket wait]", "pricing-svc", "query_database"]
    assert [frame for frame in stack if frame in order] == order
    assert stack[-1] == "[timer wait]"


def test_names_cannot_break_either_format(whywait, trace, hostile_name, edit):
    edit("UPDATE _actors SET name = 'a;b 1' WHERE name = 'pricing'")
    events = whywait.json("export", trace, "--format", "perfetto")["traceEvents"]
    assert hostile_name in track_names(events).values()
    [(stack, _)] = folded(whywait, trace).most_common(1)
    assert stack[0] == "a,b 1"
    assert hostile_name.translate(str.maketrans("\x1b\n;", "??,")) in stack


@pytest.mark.parametrize("subject", [[], ["--from", "20ms", "--to", "50ms"]])
def test_the_dag_has_the_edges_of_the_sql_view(whywait, trace, subject):
    dag = whywait.json("export", trace, *subject, "--format", "dag")
    nodes = {node["id"] for node in dag["nodes"]}
    query = 'SELECT "from", "to", kind, evidence, ts_ns FROM edges'
    rows = whywait.json("sql", trace, query, "--json")["rows"]
    expected = [row for row in rows if {row["from"], row["to"]} <= nodes]
    assert expected
    assert (len(expected) < len(rows)) == bool(subject)
    assert sorted(dag["edges"], key=str) == sorted(expected, key=str)
