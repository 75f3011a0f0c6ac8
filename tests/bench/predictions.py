"""Compares what `whywait whatif` predicts with really making the change. Run it as root.

Each round records a workload, predicts, and then runs it untraced, changed and unchanged. The error
is that of the predicted duration, as a share of the changed program's real one. Coz gives its own
prediction where the change is to one line that computes.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from measuring import BUILD, WHYWAIT

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "tests/workloads/tunable.c"
THREADS = [str(BUILD / "tests/workloads/tunable")]
ASYNCIO = ["/usr/bin/python3", "-B", str(ROOT / "tests/workloads/asyncio/tunable.py")]
TOKIO = [str(ROOT / ".cache/tunable/release/tunable")]


@dataclass
class Case:
    label: str
    command: list[str]
    selector: str
    part: str
    percent: int


CASES = [
    Case("five threads, joined", [*THREADS, "fan_out"], "actor:pricing", "pricing", 75),
    Case("a pipeline over pipes", [*THREADS, "pipeline"], "actor:decode", "decode", 60),
    Case("a hot mutex, its hold", [*THREADS, "locks"], "lock:hot_lock", "update", 50),
    Case("a hot mutex, outside it", [*THREADS, "locks"], "func:think", "think", 50),
    Case("a harmless mutex", [*THREADS, "locks"], "lock:side_lock", "side", 50),
    Case("a pool of threads", [*THREADS, "pool"], "func:run_job", "run_job", 50),
    Case("one computing thread", [*THREADS, "alone"], "func:crunch", "crunch", 50),
    Case("crowded CPUs, the work", [*THREADS, "crowded"], "func:crunch", "crunch", 50),
    Case("crowded CPUs, the sleeps", [*THREADS, "crowded"], "func:think", "think", 50),
    Case("asyncio, gather", [*ASYNCIO, "fan_out"], "actor:pricing", "pricing", 75),
    Case("asyncio, a semaphore", [*ASYNCIO, "pool"], "func:query", "query", 30),
    Case("asyncio, a blocked loop", [*ASYNCIO, "pool"], "func:parse", "parse", 50),
    Case("Tokio, joined tasks", [*TOKIO, "fan_out"], "actor:pricing", "pricing", 75),
    Case("Tokio, an async mutex", [*TOKIO, "lock"], "actor:writer", "writer", 50),
]


def seconds(command: list[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - start


def predicted_seconds(case: Case, trace: Path) -> float:
    seconds([WHYWAIT, "record", "-o", str(trace), "--", *case.command])
    question = ["whatif", str(trace), "--json", "--speedup", f"{case.percent}%@{case.selector}"]
    answer = json.loads(subprocess.check_output([WHYWAIT, *question]))
    trace.unlink()
    return float(answer["predicted_ns"]) / 1e9


def coz_seconds(case: Case, program: Path) -> float | None:
    """None where Coz has nothing to say: it sees only the lines of C that are running."""
    lines = SOURCE.read_text().splitlines()
    found = [n for n, line in enumerate(lines, 1) if f'SPIN("{case.part}"' in line]
    if case.command[0] != THREADS[0] or not found or not shutil.which("coz"):
        return None
    profile = program.with_suffix(".coz")
    profile.unlink(missing_ok=True)
    fixed = ["--fixed-line", f"{SOURCE.name}:{found[0]}", "--fixed-speedup", str(case.percent)]
    command = ["coz", "run", "-o", str(profile), "--end-to-end", *fixed, "---", str(program)]
    subprocess.run([*command, *case.command[1:]], check=False, capture_output=True)
    text = profile.read_text() if profile.exists() else ""
    duration = re.search(r"^experiment\b.*\bduration=(\d+)", text, re.M)
    return int(duration[1]) / 1e9 if duration else None


def build_workloads(folder: Path) -> Path:
    """Returns the C workload as Coz needs it, which cannot read DWARF 5."""
    cargo = [
        "cargo",
        "build",
        "-q",
        "--release",
        "--locked",
        "--target-dir",
        ROOT / ".cache/tunable",
    ]
    subprocess.run([str(word) for word in cargo], cwd=ROOT / "tests/bench/tunable", check=True)
    program = folder / "tunable"
    flags = ["-O2", "-gdwarf-4", "-gno-variable-location-views", "-D_GNU_SOURCE", "-pthread"]
    subprocess.run(["cc", *flags, "-o", str(program), str(SOURCE), "-ldl"], check=True)
    return program


def measure(case: Case, rounds: int, for_coz: Path) -> float:
    """Prints the case's row, and returns its error in percent."""
    changed = [*case.command, case.part, str(100 - case.percent)]
    runs = [
        (
            seconds(case.command),
            seconds(changed),
            predicted_seconds(case, for_coz.with_suffix(".db")),
        )
        for _ in range(rounds)
    ]
    before, real, predicted = (median(column) for column in zip(*runs, strict=True))
    by_coz = [found for _ in range(rounds) if (found := coz_seconds(case, for_coz))]
    error: float = 100 * (predicted - real) / real
    coz = f"{100 * (median(by_coz) - real) / real:+.1f}%" if by_coz else "-"
    times = "".join(f"{value * 1000:10.0f}" for value in (before, real, predicted))
    print(f"{case.label:26}{case.percent}%@{case.selector:16}{times}{error:+8.1f}%{coz:>9}")
    return abs(error)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench predictions", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="the rows whose names contain this")
    options, _ = parser.parse_known_args()
    chosen = [case for case in CASES if options.only in case.label]
    if options.rounds < 1 or not chosen:
        parser.error("--rounds must be positive, and --only part of a row's name")
    print(f"\nPredictions against the real change, in ms; medians of {options.rounds} runs")
    print(f"{'':46}{'before':>10}{'real':>10}{'predicted':>10}{'error':>9}{'Coz':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for_coz = build_workloads(Path(folder))
        errors = [measure(case, options.rounds, for_coz) for case in chosen]
    print(f"Median error {median(errors):.1f}%, worst {max(errors):.1f}%")


if __name__ == "__main__":
    main()
