"""Runs whywait on a workload, and reads back both the trace and what the workload measured."""

import json
import os
import re
import shlex
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WHYWAIT_BUILD", ROOT / "build")).resolve()
WHYWAIT = BUILD / "whywait"
WORKLOADS = BUILD / "tests/workloads"
SOURCES = ROOT / "tests/workloads"
IN_GUEST = os.environ.get("WHYWAIT_IN_GUEST") == "1"
SCALE = 4 if IN_GUEST else 1  # as in workload.h
MS = 1_000_000
PATIENCE_S = 240


def run(*command, **options):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S, **options}
    return subprocess.run([str(word) for word in command], check=False, **options)


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@contextmanager
def started(*command, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([str(word) for word in command], text=True, **pipes, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05 * SCALE)


def in_sequence(*commands):
    """One command that runs several, since a capture is slow to start in the guest."""
    return ["sh", "-ec", "\n".join(shlex.join(map(str, command)) for command in commands)]


def in_private_mounts(setup):
    """A prefix for a command, which then sees the mounts that `setup` makes. Nothing else does."""
    return ["unshare", "--mount", "sh", "-ec", f'{setup}; exec "$@"', "sh"]


def record(path, *command, flags=(), prefix=(), status=0, **options):
    result = run(
        *prefix, WHYWAIT, "record", "-o", path, *flags, "--", *command, cwd=path.parent, **options
    )
    assert result.returncode == status, result.stderr
    return Trace(path, result.stdout, result.stderr)


class Trace:
    def __init__(self, file, output="", errors=""):
        self.file, self.output, self.errors = file, output, errors
        self.measured = {k: int(v) for k, v in re.findall(r"^(\S+) (\d+)$", output, re.MULTILINE)}
        self.capture = {row.key: row.value for row in self.rows("SELECT * FROM capture")}

    def rows(self, query, *values):
        with closing(sqlite3.connect(f"file:{self.file}?mode=ro", uri=True)) as db:
            db.row_factory = sqlite3.Row
            return [SimpleNamespace(**row) for row in db.execute(query, values)]

    def column(self, query, *values):
        return [next(iter(vars(row).values())) for row in self.rows(query, *values)]

    def moment(self, name):
        """A reading of the workload's clock, in the trace's time."""
        return self.measured[name] - self.capture["start_monotonic_ns"]

    def actor(self, name):
        (actor,) = self.rows("SELECT * FROM actors WHERE name = ?", name)
        return actor

    def waits(self, name):
        query = "SELECT * FROM waits WHERE actor_id = ? ORDER BY start_ns"
        return self.rows(query, self.actor(name).id)

    def suspensions(self, task):
        """A task's waits, without those in which the kernel stopped its thread inside a poll."""
        query = (
            "SELECT * FROM waits WHERE actor_id = ? AND syscall IS NULL"
            " AND cause NOT IN ('page_fault', 'kernel') AND resource IS NOT 'mmap_lock'"
            " ORDER BY start_ns"
        )
        return self.rows(query, (self.actor(task) if isinstance(task, str) else task).id)

    def frames(self, stack_id):
        return self.rows("SELECT * FROM stacks WHERE stack_id = ? ORDER BY depth", stack_id)

    def functions(self, stack_id):
        return [frame.function for frame in self.frames(stack_id)]

    def steps_of(self, actor):
        return self.path("--actor", actor).steps

    def path(self, *subject):
        text = succeed(WHYWAIT, "path", self.file, "--json", *subject)
        path = json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))
        starts = [step.start_ns for step in path.steps]
        ends = [step.end_ns for step in path.steps]
        assert [*starts, path.end_ns] == [path.start_ns, *ends], "the steps must tile the subject"
        return path


def length(steps):
    return sum(step.end_ns - step.start_ns for step in steps)


def between(steps, start_ns, end_ns):
    return [step for step in steps if step.end_ns > start_ns and step.start_ns < end_ns]


def names(steps):
    return {step.actor.name for step in steps}


def is_in(step, function):
    return any(frame.function == function for frame in step.stack)


def sleeps_in(steps, function):
    return [step for step in steps if step.cause == "timer" and is_in(step, function)]


def line_in(source, text):
    return source.read_text().splitlines().index(text) + 1
