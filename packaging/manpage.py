#!/usr/bin/env python3
"""Fills the man page in from the commands' own help: manpage.py WHYWAIT TEMPLATE DOCDIR"""

import os
import re
import subprocess
import sys
from pathlib import Path


def ask(whywait: str, *words: str) -> str:
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.check_output([whywait, *words], env=environment, encoding="utf-8")


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def section(help_text: str) -> str:
    usage, summary, flags, *remarks = help_text.strip().split("\n\n")
    lines = [f".SS {roff(usage.split()[2])}", f".B {roff(usage.removeprefix('Usage: '))}"]
    lines += [".PP", roff(summary)]
    for flag in flags.splitlines():
        name, meaning = re.split(r"\s+(?=[A-Z][a-z])|\s{2,}", flag.strip(), maxsplit=1)
        lines += [".TP", f".B {roff(name)}", roff(meaning)]
    for remark in remarks:
        lines += [".PP", ".nf", *map(roff, remark.splitlines()), ".fi"]
    return "\n".join(lines)


def main(whywait: str, template: str, docdir: str) -> None:
    whywait = os.path.abspath(whywait)
    commands = re.findall(r"^  ([a-z]+)  ?(?=\s*[A-Z])", ask(whywait, "--help"), re.M)
    page = Path(template).read_text()
    page = page.replace("@VERSION@", ask(whywait, "--version").split()[1])
    page = page.replace(
        "@COMMANDS@", "\n".join(section(ask(whywait, c, "--help")) for c in commands)
    )
    sys.stdout.buffer.write(page.replace("@DOCDIR@", docdir).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
