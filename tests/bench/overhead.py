"""What recording adds to a pipe hand-off, beside its peers. Run it as root, through `./dev bench`.

Added time is against the same round's untraced run, by the workload's own clock.
"""

import argparse
import functools
import os
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import BUILD, WHYWAIT, interleaved, spread, timed
from tracers import OURS, PERF, TRACERS, UNTRACED, Tracer, capture_value, chosen_tracers

PING_PONG = str(BUILD / "tests/bench/ping_pong")


@dataclass(frozen=True)
class Run:
    hand_off_ns: float
    seconds: float
    bytes_each: float
    lost_events: int | None
    estimate_ns: float | None


def run(tracer: Tracer, hand_offs: int, trace: Path) -> Run:
    output, seconds = timed(tracer.command([PING_PONG, str(hand_offs)], trace))
    result = Run(
        int(output) / hand_offs,
        seconds + (tracer.seconds_to_print(trace) if tracer.seconds_to_print else 0),
        trace.stat().st_size / hand_offs if trace.exists() else 0,
        tracer.lost_events(trace) if tracer.lost_events else None,
        capture_value(trace, "overhead_ns") / hand_offs if tracer is TRACERS[OURS] else None,
    )
    trace.unlink(missing_ok=True)
    return result


def ratios(ours: list[float], theirs: list[float]) -> str:
    return spread([a / b for a, b in zip(ours, theirs, strict=True)], 2)


def print_table(runs: dict[str, list[Run]]) -> None:
    alone = [run.hand_off_ns for run in runs.pop(UNTRACED)]
    print(f"Untraced, a hand-off takes {spread(alone)} ns.\n")
    row = "{:16}{:24}{:26}{:24}{}".format
    print(row("", "added ns", "bytes", "seconds until printed", "lost events"))
    columns = {}
    for name, traced in runs.items():
        added = [run.hand_off_ns - ns for run, ns in zip(traced, alone, strict=True)]
        sizes, seconds = [run.bytes_each for run in traced], [run.seconds for run in traced]
        lost = [run.lost_events for run in traced if run.lost_events is not None]
        columns[name] = added, sizes, seconds
        prints = spread(seconds, 2) if name in (OURS, PERF) else "-"
        print(row(name, spread(added), spread(sizes), prints, spread(lost) if lost else "-"))
    if OURS in runs and PERF in runs:
        print(row("whywait / perf", *map(ratios, columns[OURS], columns[PERF]), ""))
    if OURS in runs:
        estimates = [run.estimate_ns or 0 for run in runs[OURS]]
        print(f"\nThe traces' own estimate of the added time is {spread(estimates)} ns.")


def print_long_run(hand_off_ns: float, seconds: float, trace: Path) -> None:
    margin = 1.15
    hand_offs = int(margin * seconds * 1e9 / hand_off_ns) // 2 * 2
    long = run(TRACERS[OURS], hand_offs, trace)
    print(
        f"{hand_offs} hand-offs at full rate, in {long.hand_off_ns * hand_offs / 1e9:.1f} s,"
        f" lost {long.lost_events} events."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--hand-offs", type=int, default=200_000)
    parser.add_argument("--tracers", default="", help="parts of their names, with commas")
    parser.add_argument("--long", type=float, default=10, help="seconds to run without loss")
    options, _ = parser.parse_known_args()
    if options.rounds < 1 or options.hand_offs < 2 or options.hand_offs % 2:
        parser.error("--rounds must be positive, and --hand-offs positive and even")

    system, perf_version = os.uname(), timed(["perf", "--version"])[0].strip()
    print(f"Linux {system.release}, {system.machine}, {os.cpu_count()} CPUs, {perf_version}")
    print(f"{options.hand_offs} pipe hand-offs on one CPU; median (range) of {options.rounds} runs")
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace")
        rivals = {
            name: functools.partial(run, tracer, options.hand_offs, trace)
            for name, tracer in chosen_tracers(options.tracers).items()
        }
        runs = interleaved(rivals, options.rounds)
        print_table(runs)
        if OURS in runs and options.long:
            traced_ns = statistics.median(run.hand_off_ns for run in runs[OURS])
            print_long_run(traced_ns, options.long, trace)
        record_nothing = [WHYWAIT, "record", "-o", str(trace), "--", "true"]
        times = [timed(record_nothing)[1] * 1000 for _ in range(options.rounds)]
    print(f"`whywait record -- true` takes {spread(times)} ms.")


if __name__ == "__main__":
    main()
