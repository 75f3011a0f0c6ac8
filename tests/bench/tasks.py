"""What recording adds to one task waking another. Run it as root, through `./dev bench`.

Each round runs a workload alone and under whywait, and takes the difference by the workload's own
clock. To add a runtime, add a row to WORKLOADS.
"""

import argparse
import re
import runpy
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from measuring import WHYWAIT, spread, timed

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "tests/workloads"
Command = list[str | Path]


def tokio(build: str) -> Command:
    program = runpy.run_path(str(SOURCES / "tokio/build.py"))["program"]
    return [program(build), "ping-pong", "current", "20000"]


def asyncio(loop: str) -> Command:
    return [ROOT / ".cache/venv/bin/python", "-B", SOURCES / "asyncio/hand_off.py", loop]


def go(build: str) -> Command:
    program = runpy.run_path(str(SOURCES / "go/build.py"))["program"]
    return [program("scenes", build), "ping-pong", "20000"]


def node(program: str | Path) -> Command:
    return [program, SOURCES / "node/hand_off.cjs"]


def erlang() -> Command:
    folder = ROOT / ".cache/erlang"
    folder.mkdir(parents=True, exist_ok=True)
    timed(["erlc", "-o", str(folder), str(SOURCES / "erlang/scenes.erl")])
    return ["erl", "-noshell", "-pa", folder, "-run", "scenes", "main", "ping_pong"]


# Each gives a command that prints `hand_off_ns N`, after building whatever that needs.
WORKLOADS: dict[str, Callable[[], Command]] = {
    "tokio": lambda: tokio("release"),
    "tokio, async stacks": lambda: tokio("lines"),
    "asyncio": lambda: asyncio("asyncio"),
    "asyncio, uvloop": lambda: asyncio("uvloop"),
    "go": lambda: go("new"),
    "go, the distribution's": lambda: go("old"),
    "node": lambda: node("node"),
    "node, newest": lambda: node(ROOT / ".cache/node-26/bin/node"),
    "erlang": erlang,
}


def hand_off_us(command: Command) -> float:
    found = re.search(r"^hand_off_ns (\d+)$", timed([str(word) for word in command])[0], re.M)
    if not found:
        sys.exit(f"bench: {command} printed no hand_off_ns")
    return int(found[1]) / 1000


def lost_events(trace: Path) -> int:
    with closing(sqlite3.connect(trace)) as db:
        # A run whose tasks were not seen would look cheap.
        if not db.execute("SELECT 1 FROM actors WHERE kind = 'task'").fetchone():
            sys.exit("bench: the trace has no tasks")
        return int(db.execute("SELECT value FROM capture WHERE key = 'lost_events'").fetchone()[0])


def measure(command: Command, rounds: int, trace: Path) -> list[str]:
    alone, added, lost = [], [], 0
    for _ in range(rounds):
        alone.append(hand_off_us(command))
        added.append(hand_off_us([WHYWAIT, "record", "-o", trace, "--", *command]) - alone[-1])
        lost += lost_events(trace)
        trace.unlink()
    return [spread(alone, 1), spread(added, 1), str(lost)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="the rows whose names contain this")
    options, _ = parser.parse_known_args()
    chosen = {name: row for name, row in WORKLOADS.items() if options.only in name}
    if options.rounds < 1 or not chosen:
        parser.error(f"--rounds must be positive, and --only part of one of {list(WORKLOADS)}")

    print(f"\nA hand-off between tasks; median (range) of {options.rounds} runs")
    line = "{:24}{:24}{:24}{}".format
    print(line("", "untraced, µs", "added, µs", "lost events"))
    with tempfile.TemporaryDirectory() as folder:
        for name, row in chosen.items():
            print(line(name, *measure(row(), options.rounds, Path(folder, "trace"))), flush=True)


if __name__ == "__main__":
    main()
