"""Tasks without root: which capabilities they take, and that doctor knows."""

import os
import re
import shutil

import pytest
from harness import WHYWAIT, WORKLOADS, Trace, run, started, succeed

LEAST = "+bpf,+perfmon"


def as_nobody(capabilities):
    user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    return [*user, f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]


@pytest.fixture(scope="module")
def home(folder):
    """The checkout may be in a folder that is closed to others."""
    for program in (WHYWAIT, WORKLOADS / "coroutines", WORKLOADS / "stuck"):
        shutil.copy(program, folder)
    os.chown(folder, 65534, 65534)
    return folder


@pytest.mark.parametrize("capabilities", [LEAST, f"{LEAST},+sys_admin"], ids=["least", "admin"])
def test_tasks_are_found_if_doctor_says_that_probes_work(home, capabilities):
    whywait = [*as_nobody(capabilities), home / "whywait"]
    (verdict,) = re.findall(r"^(\w+) +probes ", succeed(*whywait, "doctor"), re.MULTILINE)
    result = run(*whywait, "record", "--", "./coroutines", cwd=home)
    assert result.returncode == 0, result.stderr
    tasks = Trace(home / "trace.db").rows("SELECT * FROM actors WHERE kind = 'task'")
    assert bool(tasks) == (verdict == "ok")
    assert tasks or (capabilities == LEAST and "need CAP_SYS_ADMIN" in result.stderr)


def test_another_users_process_has_its_names(home):
    whywait = [*as_nobody(f"{LEAST},+sys_ptrace,+dac_read_search"), home / "whywait"]
    with started(home / "stuck") as process:
        process.stdout.readline()
        succeed(*whywait, "record", "-p", process.pid, "--duration", "100ms", cwd=home)
    assert "main" in Trace(home / "trace.db").column("SELECT function FROM stacks")
