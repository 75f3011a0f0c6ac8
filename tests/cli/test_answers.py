"""report, path and export, on the bundled capture of the demo."""

import graphlib
import json
import re
import subprocess
from decimal import Decimal
from itertools import pairwise

import jsonschema
import pytest

MS = 1_000_000
FAST_CALLS = {"profile", "cart", "stock", "promos"}


def test_printed_times_sum_to_the_wall_time(whywait, trace):
    report = whywait.text("report", trace)
    total = Decimal(re.search(r"took ([\d.]+) ms\. Its", report)[1])
    parts = [Decimal(time) for time in re.findall(r"^ +([\d.]+) ms +\d+% ", report, re.M)]
    assert len(parts) >= 3
    assert sum(parts) == total


def test_report_names_the_slow_call_and_the_slack_of_the_others(whywait, trace):
    report = whywait.json("report", trace, "--json")
    assert sum(line["dur_ns"] for line in report["chain"]) == report["duration_ns"]
    longest = max(report["chain"], key=lambda line: line["dur_ns"])
    assert re.match(r"pricing-svc slept .* query_database .*while pricing waited", longest["text"])
    slack = {branch["name"]: branch["slack_ns"] for branch in report["branches"]}
    assert all(20 * MS < slack[name] < 40 * MS for name in FAST_CALLS)
    assert report["findings"] == []


def test_stored_and_computed_reports_agree(whywait, trace, edit):
    stored = whywait.json("report", trace, "--json")
    edit("UPDATE _summaries SET analysis = -1, document = '{}'")
    computed = whywait.json("report", trace, "--json")
    for report in stored, computed:
        report["chain"] = sum(line["dur_ns"] for line in report["chain"])
    for key in "duration_ns", "running_ns", "ready_ns", "waiting_ns", "chain":
        assert stored[key] == computed[key]


@pytest.mark.parametrize(
    "subject",
    [[], ["--actor", "cart"], ["--from", "10ms", "--to", "0.05 s"], ["--actor=1", "--to=900µs"]],
)
def test_steps_tile_the_subject(whywait, trace, subject):
    path = whywait.json("path", trace, "--json", *subject)
    steps = path["steps"]
    assert (steps[0]["start_ns"], steps[-1]["end_ns"]) == (path["start_ns"], path["end_ns"])
    assert all(a["start_ns"] < a["end_ns"] == b["start_ns"] for a, b in pairwise(steps))


def test_an_interval_is_a_slice_of_the_default_path(whywait, trace):
    (step,) = whywait.json("path", trace, "--json", "--from", "20ms", "--to", "30ms")["steps"]
    assert (step["start_ns"], step["end_ns"]) == (20 * MS, 30 * MS)
    assert (step["actor"]["name"], step["cause"]) == ("pricing-svc", "timer")


def test_sql_and_json_give_the_same_path(whywait, trace):
    steps = whywait.json("path", trace, "--json")["steps"]
    rows = whywait.json("sql", trace, "--json", "select * from critical_path")["rows"]
    assert [(s["start_ns"], s["actor"]["id"], s["state"], s["cause"]) for s in steps] == [
        (r["start_ns"], r["actor_id"], r["state"], r["cause"]) for r in rows
    ]


@pytest.mark.parametrize("subject", [[], ["--actor", "cart"]])
def test_the_dag_follows_its_schema_and_has_no_cycle(whywait, trace, root, subject):
    dag = whywait.json("export", trace, "--format", "dag", *subject)
    jsonschema.validate(dag, json.loads((root / "docs/dag.schema.json").read_text()))
    causes = {node["id"]: set() for node in dag["nodes"]}
    for edge in dag["edges"]:
        causes[edge["to"]].add(edge["from"])
    assert len(list(graphlib.TopologicalSorter(causes).static_order())) == len(dag["nodes"])
    assert {"spawn", "message", "sequence"} <= {edge["kind"] for edge in dag["edges"]}


def test_the_dag_marks_the_path_and_the_slack(whywait, trace):
    dag = whywait.json("export", trace, "--format", "dag")
    names = {actor["id"]: actor["name"] for actor in dag["actors"]}
    critical = {names[node["actor_id"]] for node in dag["nodes"] if node["critical"]}
    with_slack = {names[node["actor_id"]] for node in dag["nodes"] if "slack_ns" in node}
    assert "pricing" in critical
    assert not critical & FAST_CALLS
    assert with_slack >= FAST_CALLS


def test_graphviz_draws_names_as_text(whywait, trace, hostile_name):
    dot = whywait.text("export", trace, "--format", "dot")
    drawn = subprocess.run(["dot", "-Tjson"], input=dot.encode(), capture_output=True, check=True)
    texts = [
        operation["text"]
        for box in json.loads(drawn.stdout)["objects"]
        for operation in box["_ldraw_"]
        if "text" in operation
    ]
    assert hostile_name.replace("\x1b", "\\x1b").replace("\n", "\\x0a") in texts


@pytest.mark.parametrize("command", [["report"], ["path"], ["sql", "select name from actors"]])
def test_names_cannot_drive_the_terminal(whywait, trace, hostile_name, command):
    output = whywait.text(command[0], trace, *command[1:])
    assert "\x1b" not in output
    assert hostile_name.replace("\x1b", "\\x1b").replace("\n", "\\n") in output


def test_json_keeps_names_whole(whywait, trace, hostile_name):
    steps = whywait.json("path", trace, "--json")["steps"]
    assert hostile_name in {step["actor"]["name"] for step in steps}


def test_export_writes_a_file_but_never_over_the_trace(whywait, trace, tmp_path):
    assert whywait.text("export", trace, "--format", "dag", "-o", tmp_path / "out") == ""
    assert json.loads((tmp_path / "out").read_text())["format"] == "whywait.dag"
    before = trace.read_bytes()
    assert "the trace itself" in whywait.refusal("export", trace, "--format", "dot", "-o", trace)
    assert trace.read_bytes() == before


def test_a_failed_write_is_an_error(whywait, trace):
    message = whywait.refusal("export", trace, "--format", "dag", "-o", "/dev/full")
    assert "No space left" in message
