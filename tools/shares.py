"""Shares test files among guests that run at once. A file's tests share their captures."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import stop_all
from tally import Tally

GUEST_BYTES = 4 << 30
MOST_GUESTS = 8


def guests_that_fit() -> int:
    """One more than there are CPUs, since a guest sleeps for much of the time."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(min(len(os.sched_getaffinity(0)) + 1, memory // GUEST_BYTES, MOST_GUESTS), 1)


def share_out(tests: list[str], count: int) -> list[list[str]]:
    """`tests` are folders, files or pytest's ids. No share is empty."""
    by_file: dict[str, list[str]] = {}
    for test in tests:
        found = sorted(map(str, Path(test).glob("test_*.py"))) if Path(test).is_dir() else [test]
        for each in found:
            by_file.setdefault(each.split("::")[0], []).append(each)
    files = list(by_file.values())
    return [
        [test for file in files[number::count] for test in file]
        for number in range(min(count, len(files)))
    ]


def run_in_shares(
    tests: list[str], count: int, run_share: Callable[[int, list[str]], Tally]
) -> Tally:
    if count == 1:
        return run_share(0, tests)
    with ThreadPoolExecutor(count) as pool:
        try:
            results = list(pool.map(run_share, range(count), share_out(tests, count)))
        except KeyboardInterrupt:
            stop_all()
            raise
    return Tally(
        passed=sum(result.passed for result in results),
        failed=[test for result in results for test in result.failed],
        skipped=[test for result in results for test in result.skipped],
    )
