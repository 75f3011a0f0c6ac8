import pytest

from tally import Tally

PASS = '<testcase name="good"/>'
FAIL = '<testcase name="bad"><failure/></testcase>'
ERROR = '<testcase classname="file" name="broken"><error/></testcase>'
SKIP = '<testcase name="left out"><skipped/></testcase>'


def count(tmp_path, cases, status, skips_fail=False):
    report = tmp_path / "report.xml"
    if cases is not None:
        report.write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    tally = Tally()
    tally.add_report(report, status)
    tally.close(skips_fail)
    return tally


def test_each_case_counts_once(tmp_path):
    tally = count(tmp_path, PASS * 2 + FAIL + ERROR + SKIP, 1)
    assert tally == Tally(2, ["bad", "file broken"], ["left out"])


def test_a_skip_can_be_made_a_failure(tmp_path):
    assert count(tmp_path, PASS + SKIP, 0, skips_fail=True) == Tally(1, ["skipped: left out"])


@pytest.mark.parametrize(
    ("cases", "status", "reason"),
    [
        (None, 0, "no readable report"),
        ("<testcase", 0, "no readable report"),
        ("", 0, "ran no tests"),
        (PASS, 139, "exit status 139"),
    ],
)
def test_a_run_that_went_wrong_is_one_failure(tmp_path, cases, status, reason):
    [failure] = count(tmp_path, cases, status).failed
    assert reason in failure


def test_a_suite_that_checked_nothing_fails():
    tally = Tally()
    tally.close(skips_fail=False)
    assert tally.failed == ["ran no tests"]


@pytest.mark.parametrize(
    ("output", "status", "expected"),
    [
        ("1..1\nok 1 - a\n# ok - group\n1..1\nok 1 - b\n", 0, Tally(2)),
        ("1..2\nnot ok 1 - a\nnot ok 2 # SKIP b\n", 1, Tally(0, ["p a"], ["p # SKIP b"])),
        ("1..3\nok 1 - a\n", 0, Tally(1, ["p stopped after 1 of 3 tests"])),
        ("1..1\nok 1 - a\n", 99, Tally(1, ["p gave exit status 99, though no test failed"])),
        ("", 0, Tally(0, ["p ran no tests (exit status 0)"])),
    ],
)
def test_tap_output(output, status, expected):
    tally = Tally()
    tally.add_tap("p", output, status)
    assert tally == expected
