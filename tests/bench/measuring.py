"""What the benchmarks share: running commands, taking turns, and medians."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WHYWAIT_BUILD", "build")).absolute()
WHYWAIT = str(BUILD / "whywait")
Result = TypeVar("Result")

# Every tracer then runs its workload as root, and writes to the same private folder.
for variable in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
    os.environ.pop(variable, None)


def timed(command: Sequence[str]) -> tuple[str, float]:
    """The command's standard output and wall time."""
    start = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if result.returncode:
        sys.exit(f"bench: {' '.join(command)} exited with {result.returncode}:\n{result.stderr}")
    return result.stdout, seconds


def interleaved(rivals: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    """Runs each once per round. The order rotates, so that none always follows the same one."""
    names = list(rivals)
    results: dict[str, list[Result]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(rivals[name]())
    return results


def spread(values: Sequence[float], digits: int = 0) -> str:
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
