"""What recording adds to a pipe hand-off, beside perf. Run it as root, through `./dev bench`.

Each round runs the workload alone, under whywait and under perf, in a rotating order. Added time
is against the same round's untraced run, by the workload's own clock.
"""

import argparse
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ.get("WHYWAIT_BUILD", "build")).absolute()
WHYWAIT = str(BUILD / "whywait")
PERF_RECORD = ["perf", "record", "-g", "-e", "sched:sched_switch", "-e", "sched:sched_waking"]
# perf needs tracefs, which is mounted where only perf sees it.
MOUNT_TRACEFS = (
    "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing || exit;"
    ' exec "$@"'
)
WITH_TRACEFS = ["unshare", "--mount", "--propagation=private", "sh", "-c", MOUNT_TRACEFS, "sh"]


@dataclass(frozen=True)
class Run:
    workload_ns: int
    wall_seconds: float
    trace_bytes: int = 0
    lost_events: int = 0


def timed(command: Sequence[str]) -> tuple[str, float]:
    """The command's standard output and wall time."""
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if result.returncode:
        sys.exit(f"bench: {' '.join(command)} exited with {result.returncode}:\n{result.stderr}")
    return result.stdout, seconds


def untraced(workload: list[str], trace: Path) -> Run:
    output, seconds = timed(workload)
    return Run(int(output), seconds)


def under_whywait(workload: list[str], trace: Path) -> Run:
    output, seconds = timed([WHYWAIT, "record", "-o", str(trace), "--", *workload])
    with closing(sqlite3.connect(trace)) as db:
        [lost] = db.execute("select value from capture where key = 'lost_events'").fetchone()
    return Run(int(output), seconds, trace.stat().st_size, int(lost))


def under_perf(workload: list[str], trace: Path) -> Run:
    record = [*PERF_RECORD, "--no-buildid-cache", "-o", str(trace), "--", *workload]
    output, seconds = timed([*WITH_TRACEFS, *record])
    losses, _ = timed(["perf", "script", "-i", str(trace), "--show-lost-events", "-G", "-F", "tid"])
    lost = sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", losses)))
    return Run(int(output), seconds, trace.stat().st_size, lost)


TRACERS: dict[str, Callable[[list[str], Path], Run]] = {
    "untraced": untraced,
    "whywait record": under_whywait,
    "perf record -g": under_perf,
}


def measure(rounds: int, hand_offs: int, folder: Path) -> dict[str, list[Run]]:
    workload = [str(BUILD / "tests/bench/ping_pong"), str(hand_offs)]
    names = list(TRACERS)
    runs: dict[str, list[Run]] = {name: [] for name in names}
    trace = folder / "trace"
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            runs[name].append(TRACERS[name](workload, trace))
            trace.unlink(missing_ok=True)
    return runs


def spread(values: Sequence[float], digits: int = 0) -> str:
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(runs: dict[str, list[Run]], hand_offs: int) -> None:
    alone = [run.workload_ns / hand_offs for run in runs["untraced"]]
    print(f"Untraced, a hand-off takes {spread(alone)} ns.\n")
    row = "{:16}{:26}{:22}{:24}{}".format
    print(row("", "added ns per hand-off", "bytes per hand-off", "whole command, s", "lost events"))
    for name, traced in runs.items():
        if name == "untraced":
            continue
        added = [run.workload_ns / hand_offs - ns for run, ns in zip(traced, alone, strict=True)]
        size = spread([run.trace_bytes / hand_offs for run in traced])
        wall = spread([run.wall_seconds for run in traced], 2)
        print(row(name, spread(added), size, wall, spread([run.lost_events for run in traced])))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--hand-offs", type=int, default=200_000)
    options, _ = parser.parse_known_args()
    if options.rounds < 1 or options.hand_offs < 2 or options.hand_offs % 2:
        parser.error("--rounds must be positive, and --hand-offs positive and even")
    # Both tracers then run the workload as root, and write to the same private folder.
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        os.environ.pop(name, None)

    system, perf_version = os.uname(), timed(["perf", "--version"])[0].strip()
    print(f"Linux {system.release}, {system.machine}, {os.cpu_count()} CPUs, {perf_version}")
    print(f"{options.hand_offs} pipe hand-offs on one CPU; median (range) of {options.rounds} runs")
    with tempfile.TemporaryDirectory() as folder:
        print_table(measure(options.rounds, options.hand_offs, Path(folder)), options.hand_offs)
        record_nothing = [WHYWAIT, "record", "-o", f"{folder}/trace", "--", "true"]
        times = [timed(record_nothing)[1] * 1000 for _ in range(options.rounds)]
    print(f"\n`whywait record -- true` takes {spread(times)} ms.")


if __name__ == "__main__":
    main()
