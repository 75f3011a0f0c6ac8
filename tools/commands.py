"""Runs the commands of a suite under a time limit."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

Word = str | Path
TIME_LIMIT_SECONDS = 1200
running: set[subprocess.Popen[bytes]] = set()


def run(
    *command: Word,
    env: Mapping[str, str] | None = None,
    as_root: bool = False,
    seconds: int = TIME_LIMIT_SECONDS,
) -> int:
    """Streams the command's output and returns its status. `env` adds to the environment."""
    settings = [f"{name}={value}" for name, value in (env or {}).items()]
    launcher = ["env", *settings]
    if as_root:
        # With SUDO_UID set, whywait would run workloads as a user who cannot reach root's files.
        forget_user = ["-u", "SUDO_UID", "-u", "SUDO_GID", "-u", "SUDO_USER"]
        kept = [f"{name}={os.environ[name]}" for name in ("PATH", "CI") if name in os.environ]
        # sudo changes HOME, under which rustup's rustc looks for its toolchain.
        kept.append(f"RUSTUP_HOME={os.environ.get('RUSTUP_HOME', Path.home() / '.rustup')}")
        launcher = ["env", *forget_user, *kept, "PYTHONDONTWRITEBYTECODE=1", *settings]
        if os.geteuid():
            launcher.insert(0, "sudo")
    # `timeout` signals the command's whole process group, on expiry and when it is itself ended.
    limit = ["timeout", "--verbose", "--kill-after=10", str(seconds)]
    with subprocess.Popen([*launcher, *limit, *command], stdin=subprocess.DEVNULL) as process:
        running.add(process)
        try:
            return process.wait()
        except KeyboardInterrupt:
            stop_all()
            raise
        finally:
            running.discard(process)


def stop_all() -> None:
    """Ctrl-C reaches neither the commands nor the other threads that wait for them."""
    for process in list(running):
        process.terminate()


def succeeds(*command: Word) -> bool:
    return run(*command) == 0
