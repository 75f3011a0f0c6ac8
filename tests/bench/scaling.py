"""How each command's time and memory grow with the trace. Run it as root, through `./dev bench`.

Each workload is recorded once at a size and once at ten times that, and every command then runs on
the two in turn. Times are CPU seconds, which a busy machine disturbs less than the clock's; the
commands that read a trace have one thread. Memory is the peak resident set.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import big_trace
from measuring import BUILD, WHYWAIT, interleaved, spread, timed

GROWTH = 10
LOCKERS = 8
TURNS_PER_THREAD = 4
EVENTS_PER_TURN = 8
FORMATS = ("dag", "dot", "perfetto", "folded", "html")
COMMANDS = {
    "finish, and report": ["report", "RAW"],
    "report": ["report", "TRACE"],
    "report --json": ["report", "TRACE", "--json"],
    "report on a part": ["report", "TRACE", "--from", "1ms"],
    "path": ["path", "TRACE"],
    "path --json": ["path", "TRACE", "--json"],
    "requests": ["requests", "TRACE"],
    "locks": ["locks", "TRACE"],
    "locks --by owner": ["locks", "TRACE", "--by", "owner"],
    "sql": ["sql", "TRACE", "select cause, count(*), sum(dur_ns) from waits group by 1"],
    **{f"export {name}": ["export", "TRACE", "--format", name] for name in FORMATS},
    "whatif": ["whatif", "TRACE"],
    "diff": ["diff", "TRACE", "TRACE"],
}


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    megabytes: float
    refusal: str = ""


def workloads(events: int) -> dict[str, list[str]]:
    """There is a thread for every thousand events, and a task for every ten."""
    by_events = big_trace.workloads(events)
    many_threads = str(BUILD / "tests/bench/many_threads")
    # There every turn has to wait, however busy the machine is.
    one_cpu = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
    turns = events // EVENTS_PER_TURN // LOCKERS
    return {
        "ping-pong": by_events["ping-pong"],
        "server": by_events["server"],
        "one lock": [*one_cpu, many_threads, str(LOCKERS), str(turns)],
        "threads": [many_threads, str(events // 1000), str(TURNS_PER_THREAD)],
        "tasks": [*by_events["tasks"][:-1], str(events // 10)],
    }


def cost_of(
    arguments: Sequence[str],
    meanwhile: Callable[[subprocess.Popen[str]], None] | None = None,
    stdout: int = subprocess.DEVNULL,
) -> Cost:
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as messages,
        subprocess.Popen([WHYWAIT, *arguments], stdout=stdout, stderr=messages, text=True) as child,
    ):
        if meanwhile:
            meanwhile(child)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        messages.seek(0)
        refusal = messages.read().strip() if child.returncode else ""
    # Only a replay has a stated limit.
    if child.returncode and (arguments[0], child.returncode) != ("whatif", 1):
        sys.exit(f"bench: {' '.join(arguments)} exited with {child.returncode}:\n{refusal}")
    seconds = time.perf_counter() - start
    return Cost(usage.ru_utime + usage.ru_stime, seconds, usage.ru_maxrss * 1024 / 1e6, refusal)


def raw_of(trace: Path) -> Path:
    return trace.with_suffix(".raw")


def record(workload: list[str], trace: Path) -> Cost:
    def keep_raw(recorder: subprocess.Popen[str]) -> None:
        """Finishing replaces the file, and leaves a second link with the events as recorded."""
        while not trace.exists():
            if os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return
            time.sleep(0.001)
        os.link(trace, raw_of(trace))

    return cost_of(["record", "-o", str(trace), "--", *workload], keep_raw)


def run(words: list[str], trace: Path) -> Cost:
    files = {"TRACE": str(trace), "RAW": str(raw_of(trace))}
    return cost_of([files.get(word, word) for word in words])


def serve(trace: Path) -> Cost:
    def explore(server: subprocess.Popen[str]) -> None:
        assert server.stdout
        try:
            client = big_trace.Client(server.stdout.readline().strip())
            big_trace.explore(client, defaultdict(list), random.Random(0))
        finally:
            server.terminate()

    return cost_of(["serve", str(trace), "--no-open"], explore, subprocess.PIPE)


def print_row(*cells: str) -> None:
    print("  {:20}{:24}{:26}{:8}{:10}{}".format(*cells), flush=True)


def print_costs(name: str, small: list[Cost], large: list[Cost]) -> None:
    before, after = ([cost.cpu_seconds for cost in costs] for costs in (small, large))
    refused = large[0].refusal
    growth = "" if refused else f"{statistics.median(after) / statistics.median(before):.1f}"
    wall = f"{statistics.median(cost.wall_seconds for cost in large):.2f}"
    memory = ", ".join(f"{max(cost.megabytes for cost in costs):.0f}" for costs in (small, large))
    print_row(name, spread(before, 2), spread(after, 2), growth, wall, memory)
    if refused:
        print(f"    on {'both' if small[0].refusal else 'the larger'}: {refused}")


def describe(trace: Path) -> str:
    query = """select (select count(*) from events), (select count(*) from actors),
        (select count(*) from critical_path), value from capture where key = 'lost_events'"""
    row = timed([WHYWAIT, "sql", str(trace), query, "--csv"])[0].split("\n")[1]
    events, actors, steps, lost = map(int, row.split(","))
    size = trace.stat().st_size / 1e6
    return f"{events:,} events, {lost:,} lost; {actors:,} actors; {steps:,} steps; {size:.0f} MB"


def measure(name: str, events: int, rounds: int, folder: Path) -> None:
    traces = {size: folder / f"{name}-{size}.db" for size in (events, events * GROWTH)}
    recordings = [
        record(workloads(size)[name], trace) for size, trace in traces.items() if not trace.exists()
    ]
    print(f"\n{name}:", *map(describe, traces.values()), sep="\n  ")
    print_row("", "CPU s, smaller", "CPU s, larger", "growth", "clock s", "peak MB")
    if len(recordings) == len(traces):
        print_costs("record (+ workload)", recordings[:1], recordings[1:])
    commands = {label: partial(run, words) for label, words in COMMANDS.items()}
    for label, command in {**commands, "serve, and explore": partial(serve)}.items():
        sizes = {str(size): partial(command, trace) for size, trace in traces.items()}
        print_costs(label, *interleaved(sizes, rounds).values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--events", type=int, default=10_000_000, help="in the larger traces")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the traces for another run")
    parser.add_argument("--only", default="", help="the workloads whose names contain this")
    options, _ = parser.parse_known_args()
    if options.rounds < 1 or options.events < 10_000:
        parser.error("--rounds must be positive, and --events at least 10000")
    print(f"Median (range) of {options.rounds} runs. `clock s` is on the larger trace.")
    for name in workloads(options.events):
        if options.only not in name:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.keep or Path(scratch)) / "scaling"
            folder.mkdir(parents=True, exist_ok=True)
            measure(name, options.events // GROWTH, options.rounds, folder)


if __name__ == "__main__":
    main()
