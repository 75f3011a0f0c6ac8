"""Counts the results of a suite, so that a crash or an empty run never looks like a pass."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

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
        if not cases:
            self.failed.append("ran no tests")
        elif status and len(self.failed) == failures_before:
            self.failed.append(f"exit status {status}, though no test failed")

    def close(self, skips_fail: bool) -> None:
        if not (self.passed or self.failed or self.skipped):
            self.failed.append("ran no tests")
        if skips_fail:
            self.failed += [f"skipped: {name}" for name in self.skipped]
            self.skipped = []
