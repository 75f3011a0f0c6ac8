"""Counts the results of a suite, so that a crash or an empty run never looks like a pass."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)

    def check(self, name: str, succeeded: bool) -> bool:
        if succeeded:
            self.passed += 1
        else:
            self.failed.append(name)
        return succeeded

    def add_report(self, report: Path, status: int) -> None:
        """Adds the cases of a JUnit report, whose runner exited with `status`."""
        try:
            cases = list(ElementTree.parse(report).iter("testcase"))
        except (OSError, ElementTree.ParseError):
            self.failed.append(f"no readable report (exit status {status})")
            return
        failures_before = len(self.failed)
        for case in cases:
            name = " ".join(filter(None, [case.get("classname"), case.get("name")]))
            broken = case.find("failure") is not None or case.find("error") is not None
            if case.find("skipped") is not None and not broken:
                self.skipped.append(name)
            else:
                self.check(name, not broken)
        self._check_ending("the runner", len(cases), status, failures_before)

    def add_tap(self, program: str, output: str, status: int) -> None:
        """Adds the cases in a program's TAP output, which may hold several plans."""
        failures_before = len(self.failed)
        cases = re.findall(r"^(ok|not ok) \d+ (?:- )?(.*)", output, re.MULTILINE)
        for verdict, name in cases:
            if "# SKIP" in name:
                self.skipped.append(f"{program} {name}")
            else:
                self.check(f"{program} {name}", verdict == "ok")
        planned = sum(map(int, re.findall(r"^1\.\.(\d+)", output, re.MULTILINE)))
        if len(cases) < planned:
            self.failed.append(f"{program} stopped after {len(cases)} of {planned} tests")
        else:
            self._check_ending(program, len(cases), status, failures_before)

    def _check_ending(self, runner: str, cases: int, status: int, failures_before: int) -> None:
        if not cases:
            self.failed.append(f"{runner} ran no tests (exit status {status})")
        elif status and len(self.failed) == failures_before:
            self.failed.append(f"{runner} gave exit status {status}, though no test failed")

    def close(self, skips_fail: bool) -> None:
        if not (self.passed or self.failed or self.skipped):
            self.failed.append("ran no tests")
        if skips_fail:
            self.failed += [f"skipped: {name}" for name in self.skipped]
            self.skipped = []
