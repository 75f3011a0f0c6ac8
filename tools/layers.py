"""Keeps the folders' includes going one way. meson cannot: they all share one include path."""

import re
from collections.abc import Iterable
from pathlib import Path

MAY_USE: dict[str, set[str]] = {
    "include": set(),
    "bpf": set(),
    "store": set(),
    "collector": {"bpf", "include", "store"},
    "causal": {"store"},
    "server": {"causal", "store"},
    "cli": {"bpf", "causal", "collector", "server", "store"},
}


def wrong_way_includes(files: Iterable[Path]) -> list[str]:
    """A complaint for each. The paths are relative to the top of the tree."""
    complaints = []
    for file in files:
        own = file.parts[0]
        if own not in MAY_USE:
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*["<](?:\.\./)*(\w+)/', line)
            # <bpf/...> is libbpf.
            if not include or include[0].endswith("<bpf/"):
                continue
            if include[1] in {*MAY_USE, "tests"} - {own, *MAY_USE[own]}:
                complaints.append(f"{file}:{number}: {own}/ may not use {include[1]}/")
    return complaints
