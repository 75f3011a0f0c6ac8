"""How quickly the viewer's server answers on large traces. Run it as root, through `./dev bench`.

Three real workloads are recorded: a ping-pong, which gives the longest path; a busy server; and
asyncio tasks, which give the most lanes. Each round starts a fresh `whywait serve` and asks what
the page would. The peer sums the same timeline in plain SQL.
"""

import argparse
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from measuring import BUILD, WHYWAIT, spread, timed

# What a page of 1366 by 768 asks for, with the timeline at its tallest.
WINDOW = {"cells": 588, "lanes": 42}
PLOT = {"columns": 200, "rows": 40}
CLIENTS = 8
# Slightly under what they give, so that a trace is at least as large as was asked for.
EVENTS_PER_HAND_OFF = 4
EVENTS_PER_REQUEST = 11
EVENTS_PER_TASK = 12
ZOOM_LEVELS = 20
PEER = """
    select actor_id, start_ns * ? / ?, state, sum(end_ns - start_ns) from _nodes group by 1, 2, 3
"""

Timings = defaultdict[str, list[float]]


def workloads(events: int) -> dict[str, list[str]]:
    hand_offs = events // EVENTS_PER_HAND_OFF // 2 * 2
    requests = events // EVENTS_PER_REQUEST // CLIENTS
    server = str(BUILD / "tests/workloads/busy_server")
    tasks = str(Path(__file__).with_name("many_tasks.py"))
    return {
        "ping-pong": [str(BUILD / "tests/bench/ping_pong"), str(hand_offs)],
        "server": [server, str(CLIENTS), str(requests), "20000"],
        "tasks": [sys.executable, tasks, str(events // EVENTS_PER_TASK)],
    }


class Client:
    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)

    def get(self, route: str, **parameters: object) -> Any:
        with closing(HTTPConnection(self.url.netloc)) as connection:
            connection.request("GET", f"/api/{route}?{self.url.query}&{urlencode(parameters)}")
            response = connection.getresponse()
            document = json.load(response)
        if response.status != 200:
            raise SystemExit(f"bench: {route} {parameters}: {document['error']}")
        return document


@contextmanager
def serving(trace: Path) -> Iterator[Client]:
    command = [WHYWAIT, "serve", str(trace), "--port", "0", "--no-open"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout
            yield Client(server.stdout.readline().strip())
        finally:
            server.terminate()


@contextmanager
def stopwatch(times: list[float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    times.append((time.perf_counter() - start) * 1000)


def part_of(subject: dict[str, int], length: int, chance: random.Random) -> tuple[int, int]:
    start = chance.randint(subject["start_ns"], subject["end_ns"] - length)
    return start, start + length


def browse_requests(client: Client, timings: Timings) -> None:
    opening: list[float] = []
    with stopwatch(opening):
        groups = client.get("groups")["groups"]
        if not groups:
            return
        client.get("requests", group=groups[0]["id"])
        plot = client.get("latencies", group=groups[0]["id"], **PLOT)
    timings["open the requests"] += opening
    middle = (plot["start_ns"] + plot["end_ns"]) // 2
    with stopwatch(timings["zoom their plot"]):
        client.get("latencies", group=groups[0]["id"], start=middle, end=plot["end_ns"], **PLOT)
    with stopwatch(timings["explain the slowest request"]):
        client.get("graph", request="slowest")
        client.get("timeline", request="slowest", **WINDOW)


def explore(client: Client, timings: Timings, chance: random.Random) -> None:
    subject = client.get("graph")["report"]["subject"]
    with stopwatch(timings["the first timeline"]):
        client.get("timeline", **WINDOW)
    length = subject["end_ns"] - subject["start_ns"]
    zooms: list[float] = []
    for level in range(ZOOM_LEVELS):
        first, last = part_of(subject, max(length >> level, 1), chance)
        with stopwatch(zooms):
            client.get("timeline", start=first, end=last, **WINDOW)
    timings[f"the slowest of {ZOOM_LEVELS} zooms"].append(max(zooms))
    for percent in 1, 10:
        first, last = part_of(subject, length * percent // 100, chance)
        with stopwatch(timings[f"explain {percent}% of the subject"]):
            client.get("graph", **{"from": first, "to": last})
            client.get("timeline", **{"from": first, "to": last}, **WINDOW)
    browse_requests(client, timings)
    with stopwatch(timings["open the locks"]):
        client.get("locks")


def browse(trace: Path, timings: Timings, chance: random.Random) -> None:
    start = time.perf_counter()
    with serving(trace) as client:
        client.get("graph")
        client.get("capture")
        timings["start, and the first graph"].append((time.perf_counter() - start) * 1000)
        explore(client, timings, chance)


def measure(name: str, trace: Path, rounds: int) -> None:
    timings: Timings = defaultdict(list)
    with closing(sqlite3.connect(trace)) as db:
        facts = dict(db.execute("select key, value from capture"))
        [events] = db.execute("select count(*) from events").fetchone()
        for seed in range(rounds):
            browse(trace, timings, random.Random(seed))
        with stopwatch(timings["peer: the timeline in SQL, once"]):
            db.execute(PEER, (WINDOW["cells"], facts["duration_ns"])).fetchall()
    size = trace.stat().st_size / 1e6
    print(f"\n{name}: {events:,} events, {facts['lost_events']:,} lost, {size:.0f} MB; in ms")
    for what, times in timings.items():
        print(f"  {what:34}{spread(times)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the traces for another run")
    parser.add_argument("--only", default="", help="the workloads whose names contain this")
    options, _ = parser.parse_known_args()
    if options.rounds < 1 or options.events < 1000:
        parser.error("--rounds must be positive, and --events at least 1000")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name, workload in workloads(options.events).items():
            if options.only not in name:
                continue
            trace = folder / f"{name}-{options.events}.db"
            if not trace.exists():
                timed([WHYWAIT, "record", "-o", str(trace), "--", *workload])
            measure(name, trace, options.rounds)


if __name__ == "__main__":
    main()
