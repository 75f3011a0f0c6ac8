"""Reads Go's own execution trace, as `go tool trace` prints it."""

import re
from collections import defaultdict

from harness import run

CAUSES = {
    "GoBlockSync": "lock",
    "GoBlockRecv": "condition",
    "GoSleep": "timer",
    "sync": "lock",
    "chan receive": "condition",
    "sleep": "timer",
}


def changes_before_1_22(text):
    for time, kind, goroutine, rest in re.findall(r"^(\d+) (\w+) p=\S+ g=(\d+) (.*)", text, re.M):
        other = re.search(r"\bg=(\d+)", rest)
        if kind in ("GoCreate", "GoUnblock"):
            change = "create" if kind == "GoCreate" and goroutine != "0" else "wake"
            yield int(time), other[1], change
        elif kind in CAUSES:
            yield int(time), goroutine, CAUSES[kind]


def changes(text):
    for line in re.findall(r".*StateTransition.*GoID=.*", text):
        time, goroutine = int(re.search(r"Time=(\d+)", line)[1]), re.search(r"GoID=(\d+)", line)[1]
        reason = re.search(r'Reason="(.*?)"', line)[1]
        if "NotExist->" in line:
            yield time, goroutine, "create"
        elif "Waiting->Runnable" in line:
            yield time, goroutine, "wake"
        elif "Running->Waiting" in line and reason in CAUSES:
            yield time, goroutine, CAUSES[reason]


def goroutines(go, file):
    """For each that was created during the trace, in order: its waits' causes and lengths."""
    results = (run(go, "tool", "trace", flag, file) for flag in ("-d=1", "-d=parsed"))
    text = next(result.stdout for result in results if result.returncode == 0)
    created, blocked, waits = [], {}, defaultdict(list)
    for time, goroutine, change in [*changes_before_1_22(text), *changes(text)]:
        if change == "create":
            created.append(goroutine)
        elif change != "wake":
            blocked[goroutine] = (change, time)
        elif goroutine in blocked:
            cause, since = blocked.pop(goroutine)
            waits[goroutine].append((cause, time - since))
    return [waits[goroutine] for goroutine in created]
