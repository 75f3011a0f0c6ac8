import threading

from shares import run_in_shares, share_out
from tally import Tally


def test_every_file_is_in_one_share(tmp_path):
    files = [tmp_path / f"test_{name}.py" for name in "abcde"]
    for file in [*files, tmp_path / "harness.py"]:
        file.touch()
    a, b, c, d, e = map(str, files)
    assert share_out([str(tmp_path)], 3) == [[a, d], [b, e], [c]]


def test_the_tests_of_a_file_stay_together_and_no_share_is_empty():
    tests = ["a.py::one", "b.py::one[x::y]", "a.py::two"]
    assert share_out(tests, 3) == [["a.py::one", "a.py::two"], ["b.py::one[x::y]"]]


def test_shares_run_at_once_and_all_their_results_count():
    both = threading.Barrier(2, timeout=60)

    def run_share(number, tests):
        both.wait()
        return Tally(passed=number + 1, failed=tests[:1], skipped=tests[1:])

    total = run_in_shares(["a", "b", "c"], 2, run_share)
    assert total == Tally(passed=3, failed=["a", "b"], skipped=["c"])
