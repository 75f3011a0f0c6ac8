"""The path of a parallel build is its longest dependency chain."""

import pytest
from harness import WORKLOADS, record

# Each job has its milliseconds, then its prerequisites.
CHAIN_BESIDE_A_LONG_JOB = {
    "generate": (120,),
    "compile": (120, "generate"),
    "long": (200,),
    "short": (20,),
    "after_short": (40, "short"),
    "archive": (120, "compile", "after_short"),
    "link": (30, "long", "archive"),
}
CLOSE_FINISH = {
    **{f"part{i}": (100,) for i in range(6)},
    "link": (30, *(f"part{i}" for i in range(6))),
}


def build(folder, name, jobs, *flags, within=()):
    rules = [
        f"{job}: {' '.join(needs)}\n\t@{WORKLOADS / 'job'} {job} {ms}\n"
        for job, (ms, *needs) in jobs.items()
    ]
    (folder / name).write_text("".join(rules))
    return record(folder / f"{name}.db", *within, "make", "-f", name, *flags, "link")


def jobs_on_path(trace, jobs):
    """Those whose work is on it. Starting any job holds make up, until that job's exec."""
    steps = trace.path().steps
    return [step.actor.name for step in steps if step.cause == "timer" and step.actor.name in jobs]


@pytest.mark.parametrize("flag", ["-j", "-j4"])
def test_the_longest_chain_beats_the_longest_job(folder, flag):
    trace = build(folder, f"chain{flag}", CHAIN_BESIDE_A_LONG_JOB, flag)
    assert jobs_on_path(trace, CHAIN_BESIDE_A_LONG_JOB) == [
        "generate",
        "compile",
        "archive",
        "link",
    ]


def test_of_jobs_that_end_together_the_last_is_on_the_path(folder):
    trace = build(folder, "close", CLOSE_FINISH, "-j8")
    *parts, link = jobs_on_path(trace, CLOSE_FINISH)
    assert link == "link"
    # A job can be preempted after telling its parent, so only its sleep is sure to come before.
    sleeps = trace.rows(
        """SELECT max(n.end_ns) AS end_ns
           FROM nodes n JOIN actors a ON a.id = actor_id
           WHERE name LIKE 'part%' AND cause = 'timer' GROUP BY name"""
    )
    (part,) = parts
    assert trace.actor(part).end_ns > max(sleep.end_ns for sleep in sleeps)


def test_jobs_are_reaped_in_a_pid_namespace_too(folder):
    trace = build(folder, "contained", CLOSE_FINISH, "-j8", within=["unshare", "--pid", "--fork"])
    reaped = trace.column(
        """SELECT DISTINCT name FROM events JOIN actors ON id = other_id
           WHERE events.kind = 'consume' AND detail IS NULL"""
    )
    assert sorted(reaped) == sorted([*CLOSE_FINISH, "make"])


def test_with_too_few_slots_the_path_goes_through_the_job_that_freed_one(folder):
    jobs = {"a": (60,), "b": (240,), "c": (300,), "link": (30, "a", "b", "c")}
    assert jobs_on_path(build(folder, "slots", jobs, "-j2"), jobs) == ["a", "c", "link"]
