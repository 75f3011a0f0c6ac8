"""Records failed live tests afresh, if a hypervisor held the CPUs while they ran.

A workload that is frozen for tens of milliseconds does not play its scene, and a true trace of it
fails the test. Where no time is stolen, every failure stands.
"""

import re
from collections.abc import Callable
from pathlib import Path

from tally import Tally

MOST_REPEATS = 2
MOST_FAILURES = 20  # more than these are a fault
REPEATING = "\nThe hypervisor took CPU time during that run, so its failures are recorded again."


def stolen_ticks() -> int:
    return int(Path("/proc/stat").read_text().split()[8])


def node_id(failure: str) -> str | None:
    """What pytest calls the test, unless the failure is not a test's."""
    found = re.fullmatch(r"tests\.live\.(test_\w+) (test_.*)", failure)
    return f"tests/live/{found[1]}.py::{found[2]}" if found else None


def run_undisturbed(
    tally: Tally, attempt: Callable[[list[str]], Tally], stolen: Callable[[], int] = stolen_ticks
) -> None:
    """`attempt` runs the tests that it is given."""
    tests = ["tests/live"]
    for repeats_left in range(MOST_REPEATS, -1, -1):
        before = stolen()
        result = attempt(tests)
        tally.passed += result.passed
        tally.skipped += result.skipped
        tests = list(dict.fromkeys(filter(None, map(node_id, result.failed))))
        are_few_tests = 0 < len(tests) <= MOST_FAILURES and all(map(node_id, result.failed))
        if not (repeats_left and are_few_tests and stolen() > before):
            tally.failed += result.failed
            return
        print(REPEATING)
        tally.repeated += result.failed


def run_whole_undisturbed(
    tally: Tally, attempt: Callable[[], Tally], stolen: Callable[[], int] = stolen_ticks
) -> None:
    """For a suite whose tests share their captures. It is repeated whole, and at most once."""
    before = stolen()
    result = attempt()
    if result.passed and 0 < len(result.failed) <= MOST_FAILURES and stolen() > before:
        print(REPEATING)
        tally.repeated += result.failed
        result = attempt()
    tally.passed += result.passed
    tally.failed += result.failed
    tally.skipped += result.skipped
