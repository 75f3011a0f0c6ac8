import itertools

import pytest

from disturbance import MOST_FAILURES, MOST_REPEATS, run_undisturbed, run_whole_undisturbed
from tally import Tally

FAILURE = "tests.live.test_paths test_chain[a b]"


def outcome(results, stolen):
    tally, asked, results = Tally(), [], iter(results)

    def attempt(tests):
        asked.append(tests)
        return next(results)

    run_undisturbed(tally, attempt, stolen)
    return tally, asked


def test_a_failure_on_a_quiet_machine_stands():
    tally, asked = outcome([Tally(5, [FAILURE])], lambda: 7)
    assert (tally, asked) == (Tally(5, [FAILURE]), [["tests/live"]])


def test_a_disturbed_test_is_recorded_again_and_named():
    tally, asked = outcome([Tally(5, [FAILURE]), Tally(1)], itertools.count().__next__)
    assert tally == Tally(6, repeated=[FAILURE])
    assert asked[1] == ["tests/live/test_paths.py::test_chain[a b]"]


def test_a_test_that_keeps_failing_fails():
    tally, asked = outcome(itertools.repeat(Tally(0, [FAILURE])), itertools.count().__next__)
    assert (tally.failed, len(asked)) == ([FAILURE], 1 + MOST_REPEATS)


@pytest.mark.parametrize(
    "failures",
    [
        [FAILURE, "no readable report (exit status 124)"],
        [f"{FAILURE}{number}" for number in range(MOST_FAILURES + 1)],
    ],
)
def test_a_crash_or_many_failures_are_not_excused(failures):
    tally, asked = outcome([Tally(5, failures)], itertools.count().__next__)
    assert (tally.failed, len(asked)) == (failures, 1)


@pytest.mark.parametrize(
    ("ticks", "second", "expected"),
    [
        ([7, 7], Tally(6), Tally(5, ["a"])),
        ([7, 8], Tally(6), Tally(6, repeated=["a"])),
        ([7, 8], Tally(5, ["b"]), Tally(5, ["b"], repeated=["a"])),
    ],
)
def test_a_whole_suite_is_repeated_once_if_disturbed(ticks, second, expected):
    tally = Tally()
    run_whole_undisturbed(tally, iter([Tally(5, ["a"]), second]).__next__, iter(ticks).__next__)
    assert tally == expected
