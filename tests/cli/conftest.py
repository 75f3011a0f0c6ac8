import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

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


class Client:
    def __init__(self, url):
        self.url = urlsplit(url)
        self.token = dict(parse_qsl(self.url.query))["token"]

    def get(self, route, headers=None, **parameters):
        connection = HTTPConnection(self.url.netloc, timeout=30)
        query = urlencode({"token": self.token, **parameters})
        connection.request("GET", f"{route}?{query}", headers=headers or {})
        response = connection.getresponse()
        body = response.read()
        connection.close()
        return response, body

    def document(self, route, **parameters):
        response, body = self.get(f"/api/{route}", **parameters)
        assert response.status == 200, body
        return json.loads(body)

    def graph(self, **parameters):
        return self.document("graph", **parameters)


@pytest.fixture
def client(whywait, trace):
    command = [whywait.binary, "serve", trace, "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield Client(server.stdout.readline().strip())
        server.terminate()
        assert server.wait(30) == 0
