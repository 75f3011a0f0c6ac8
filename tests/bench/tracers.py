"""whywait and its peers, each as a way to launch a workload. All are aimed at the workload only."""

import functools
import re
import shlex
import sqlite3
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from measuring import BUILD, WHYWAIT, timed

# The peers need tracefs, which is mounted where only they see it.
MOUNT_TRACEFS = (
    "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing || exit;"
    ' exec "$@"'
)
WITH_TRACEFS = ["unshare", "--mount", "--propagation=private", "sh", "-c", MOUNT_TRACEFS, "sh"]
PERF_RECORD = [
    "perf",
    "record",
    "-q",
    "--no-buildid-cache",
    "-e",
    "sched:sched_switch",
    "-e",
    "sched:sched_waking",
]
COUNT_STACKS = """
tracepoint:sched:sched_switch /pid == cpid || curtask->real_parent->tgid == cpid/ {
    @waiters[kstack, ustack] = count();
}
tracepoint:sched:sched_waking /pid == cpid || curtask->real_parent->tgid == cpid/ {
    @wakers[kstack, ustack] = count();
}"""


def capture_value(trace: Path, key: str) -> int:
    with closing(sqlite3.connect(trace)) as db:
        return int(db.execute("SELECT value FROM capture WHERE key = ?", [key]).fetchone()[0])


@functools.cache
def default_sample_hz(trace: Path) -> int:
    timed([WHYWAIT, "record", "-o", str(trace), "--", "true"])
    hz = capture_value(trace, "sample_hz")
    trace.unlink()
    return hz


def empty_hooks(workload: list[str], trace: Path) -> list[str]:
    hooks = [BUILD / "tests/bench/empty_hooks", BUILD / "bpf/whywait.bpf.o"]
    return [*map(str, hooks), str(default_sample_hz(trace)), *workload]


def whywait(*flags: str) -> Callable[[list[str], Path], list[str]]:
    def command(workload: list[str], trace: Path) -> list[str]:
        return [WHYWAIT, "record", *flags, "-o", str(trace), "--", *workload]

    return command


def whywait_losses(trace: Path) -> int:
    return capture_value(trace, "lost_events")


def perf(*flags: str) -> Callable[[list[str], Path], list[str]]:
    def command(workload: list[str], trace: Path) -> list[str]:
        return [*WITH_TRACEFS, *PERF_RECORD, *flags, "-o", str(trace), "--", *workload]

    return command


def bpftrace(workload: list[str], trace: Path) -> list[str]:
    # It splits its command at spaces and knows no quotes, so the workload goes into a script.
    script = trace.with_suffix(".sh")
    script.write_text(f"exec {shlex.join(workload)}\n")
    flags = ["-o", str(trace), "-e", COUNT_STACKS, "-c", f"/bin/sh {script}"]
    return [*WITH_TRACEFS, "bpftrace", *flags]


def perf_losses(trace: Path) -> int:
    losses, _ = timed(["perf", "script", "-i", str(trace), "--show-lost-events", "-G", "-F", "tid"])
    return sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", losses)))


def perf_script_seconds(trace: Path) -> float:
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    subprocess.run(["perf", "script", "-i", trace], stdout=quiet, stderr=quiet, check=True)
    return time.perf_counter() - start


@dataclass(frozen=True)
class Tracer:
    command: Callable[[list[str], Path], list[str]]
    lost_events: Callable[[Path], int] | None = None
    seconds_to_print: Callable[[Path], float] | None = None  # if the command itself does not


UNTRACED, OURS, FLOOR, PERF = "untraced", "whywait record", "empty programs", "perf record -g"
TRACERS = {
    UNTRACED: Tracer(lambda workload, _: workload),
    FLOOR: Tracer(empty_hooks),
    OURS: Tracer(whywait(), whywait_losses),
    "whywait, 97 Hz": Tracer(whywait("--sample-hz", "97"), whywait_losses),
    PERF: Tracer(perf("-g"), perf_losses, perf_script_seconds),
    "perf, dwarf": Tracer(perf("--call-graph", "dwarf"), perf_losses),
    "bpftrace": Tracer(bpftrace),
}


def chosen_tracers(part: str) -> dict[str, Tracer]:
    """The untraced run, and those whose names contain one of the comma-separated parts."""
    return {
        name: tracer
        for name, tracer in TRACERS.items()
        if name == UNTRACED or any(word in name for word in part.split(","))
    }
