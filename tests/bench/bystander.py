"""What a capture costs a process outside it. Run it as root, through `./dev bench`.

The hooks are the whole machine's. The process passes a byte through pipes, while an idle program
is traced by whywait, or by programs that do nothing on the same hooks.
"""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import BUILD, interleaved, spread, timed
from tracers import FLOOR, OURS, TRACERS, UNTRACED, Tracer

IDLE = ["sh", "-c", "echo started; exec cat"]
HAND_OFFS, BURSTS = 20_000, 9


def hand_off_ns(tracer: Tracer, trace: Path) -> float:
    """The fastest of several bursts, since the machine's noise only ever adds."""
    pipe, workload = subprocess.PIPE, [str(BUILD / "tests/bench/ping_pong"), str(HAND_OFFS)]
    command = tracer.command(IDLE, trace)
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as capture:
        assert capture.stdout
        started = capture.stdout.readline()
        fastest = min(int(timed(workload)[0]) for _ in range(BURSTS)) / HAND_OFFS
        errors = capture.communicate()[1]
    if not started or capture.returncode:
        sys.exit(f"bench: {command[0]} failed:\n{errors}")
    trace.unlink(missing_ok=True)
    return fastest


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    options, _ = parser.parse_known_args()
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    with tempfile.TemporaryDirectory() as folder:
        rivals = {
            name: functools.partial(hand_off_ns, TRACERS[name], Path(folder, "trace"))
            for name in (UNTRACED, FLOOR, OURS)
        }
        times = interleaved(rivals, options.rounds)
    alone = times.pop(UNTRACED)
    print(f"\nA pipe hand-off outside the capture; median (range) of {options.rounds} runs")
    print(f"With no capture it takes {spread(alone)} ns.")
    added = {name: [a - b for a, b in zip(ns, alone, strict=True)] for name, ns in times.items()}
    for name, ns in added.items():
        print(f"{name:16}adds {spread(ns)} ns")
    ratio = statistics.median(added[OURS]) / statistics.median(added[FLOOR])
    print(f"whywait adds {ratio:.2f} times what empty programs do.")


if __name__ == "__main__":
    main()
