"""Waits for the kernel's own locks, beside `perf lock contention` on the same run."""

import json
import re

import pytest
from harness import WHYWAIT, WORKLOADS, Trace, in_private_mounts, run, succeed

TRACEFS = "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing"
EVENTS = ["-e", "lock:contention_begin", "-e", "lock:contention_end"]


@pytest.fixture(scope="module")
def trace(folder):
    """perf follows only the workload, and whywait follows both."""
    perf = [
        "perf",
        "record",
        *EVENTS,
        "-m",
        "2048",
        "--no-buildid",
        "--synth=task",
        "-o",
        "perf.data",
    ]
    command = [
        WHYWAIT,
        "record",
        "-o",
        "kernel.db",
        "--",
        *perf,
        "--",
        WORKLOADS / "locks/in_kernel",
    ]
    return Trace(folder / "kernel.db", succeed(*in_private_mounts(TRACEFS), *command, cwd=folder))


def rows(trace, *flags):
    flags = ("--json", "--type", "kernel", "--thread", "churner", *flags)
    return json.loads(succeed(WHYWAIT, "locks", trace.file, *flags))["locks"]


def perf_s_spins(folder):
    """Waits for spinlocks, from its raw events. A mutex begins several times."""
    script = succeed("perf", "script", "-i", "perf.data", "-F", "comm,tid,event,trace", cwd=folder)
    first_flags, count = {}, 0
    for tid, edge, lock, detail in re.findall(r"churner +(\d+) .*_(\w+): (\S+) \((.*)\)", script):
        if edge == "begin":
            first_flags.setdefault((tid, lock), detail)
        else:
            flags = first_flags.pop((tid, lock), "")
            count += "SPIN" in flags and "MUTEX" not in flags
    return count


def test_counts_agree_with_perf(trace, folder):
    result = run("perf", "lock", "-i", "perf.data", "contention", "--threads", cwd=folder)
    assert result.returncode == 0, result.stderr
    theirs = sum(map(int, re.findall(r"^ *(\d+) .* churner$", result.stdout + result.stderr, re.M)))
    ours = {row["name"]: row["collisions"] for row in rows(trace, "--by", "type")}
    spins = ours.get("kernel-spinlock", 0) + ours.get("kernel-rwlock", 0)
    sleeping, their_spins = sum(ours.values()) - spins, perf_s_spins(folder)
    print(f"perf: {theirs}, {their_spins} of them spins; whywait: {ours}")
    assert sleeping >= 10
    assert sleeping == pytest.approx(theirs - their_spins, rel=0.1, abs=8)
    # perf also counts the spinning of interrupts, and that on whywait's own buffer. But it stops
    # following a thread a little before that has ended.
    ended = len(trace.rows("SELECT id FROM actors WHERE name = 'churner'"))
    assert spins <= their_spins * 1.1 + 8 * ended
    assert trace.capture["kernel_locks"] == "on"


def test_a_kernel_lock_has_its_type_name_and_caller(trace):
    (mmap_lock,) = rows(trace, "--lock", "mmap_lock")
    assert (mmap_lock["type"], mmap_lock["instances"]) == ("kernel-rwsem", 1)
    callers = [site["name"] for site in mmap_lock["sites"]]
    assert any("map" in caller for caller in callers)
    assert not any(re.match("down_|rwsem_|schedule|bpf", caller) for caller in callers)


def test_no_kernel_address_is_stored(trace):
    assert not trace.column("SELECT name FROM _resources WHERE name LIKE '%ffff____________%'")
