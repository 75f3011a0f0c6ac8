import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the guest needs x86-64")


def guest(*arguments):
    command = [ROOT / "tests/guest/run", *arguments]
    return subprocess.run(command, cwd=ROOT / "demo", capture_output=True, text=True)


def test_streams_status_and_files_come_back(tmp_path):
    script = """
        echo "$WHYWAIT_IN_GUEST $(id -u) $PWD $(findmnt -no FSTYPE /var/tmp)"
        touch checkout.c 2>/dev/null || echo read-only
        echo changed >../docs/new && cat ../docs/new
        echo complaint >&2
        echo "$1" >"$2/result"
        sleep 1000 &
        exit 7
    """
    folders = ["--results", tmp_path, "--scratch", ROOT / "docs"]
    run = guest(*folders, "sh", "-c", script, "sh", "it's $one word", tmp_path)
    assert run.returncode == 7, run.stderr
    assert run.stdout == f"1 0 {ROOT}/demo ext4\nread-only\nchanged\n"
    assert not (ROOT / "docs/new").exists()
    assert run.stderr.endswith("complaint\n")
    assert (tmp_path / "result").read_text() == "it's $one word\n"


def test_the_time_limit_stops_the_guest():
    run = guest("--timeout", "1", "sleep", "1000")
    assert run.returncode == 124
    assert "stopped after 1 s" in run.stderr


def test_a_kernel_that_apt_lacks_is_not_replaced():
    run = guest("--kernel", "2.4", "true")
    assert run.returncode == 125
    assert "no 2.4 kernel" in run.stderr
