#!/usr/bin/env python3
"""Give a meson build folder these options: configure.py FOLDER [NAME=VALUE...]

The folder is optimised and unsanitized unless told otherwise. If it is already so, nothing is
touched, since any reconfiguring makes ninja regenerate it.
"""

import json
import subprocess
import sys
from pathlib import Path

DEFAULTS = {"buildtype": "debugoptimized", "b_sanitize": "none"}


def spelled(value: object) -> str:
    """An option's value as the command line has it."""
    return (",".join(value) or "none") if isinstance(value, list) else str(value).lower()


def setup(*arguments: str) -> int:
    result = subprocess.run(["meson", "setup", *arguments], stdout=subprocess.PIPE, text=True)
    if result.returncode:
        print(result.stdout, end="")
    return result.returncode


def main(folder: str, *settings: str) -> int:
    wanted = DEFAULTS | dict(setting.split("=", 1) for setting in settings)
    flags = [f"-D{name}={value}" for name, value in wanted.items()]
    if not Path(folder, "build.ninja").exists():
        return setup(folder, *flags)
    options = json.loads(Path(folder, "meson-info/intro-buildoptions.json").read_text())
    current = {option["name"]: spelled(option["value"]) for option in options}
    if wanted.items() <= current.items():
        return 0
    return setup("--reconfigure", folder, *flags)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
