import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("WHYWAIT_BUILD", ROOT / "build")).resolve() / "whywait"
HOSTILE_NAME = '=1+"<b>\\N&amp;\x1b[2J,\n'


class Whywait:
    binary = BINARY

    def run(self, *arguments, **options):
        command = [BINARY, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, timeout=60, check=False, **options)

    def text(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert (result.returncode, result.stderr) == (0, b"")
        return result.stdout.decode()

    def json(self, *arguments):
        return json.loads(self.text(*arguments))

    def refusal(self, *arguments, status=1):
        """The one message of a command that must fail."""
        result = self.run(*arguments)
        assert (result.returncode, result.stdout) == (status, b"")
        message, *rest = result.stderr.decode().splitlines()
        assert all(line.startswith("Usage: ") for line in rest)
        assert len(rest) <= (status != 1)
        return message


@pytest.fixture
def whywait():
    return Whywait()


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def trace(tmp_path):
    return Path(shutil.copy(ROOT / "demo/checkout.db", tmp_path / "my trace é.db"))


@pytest.fixture
def edit(trace):
    def run(sql, *values):
        with closing(sqlite3.connect(trace, isolation_level=None)) as database:
            database.execute(sql, values)

    return run


@pytest.fixture
def hostile_name(edit):
    """Renames the slow call's server to markup, escapes, a formula and broken UTF-8."""
    edit("DELETE FROM _summaries")
    name = HOSTILE_NAME.encode() + b"\xff"
    edit("UPDATE _actors SET name = CAST(? AS TEXT) WHERE name = 'pricing-svc'", name)
    return HOSTILE_NAME + "\ufffd"
