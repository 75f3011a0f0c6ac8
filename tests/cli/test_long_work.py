"""Progress on a terminal, and stopping at a signal."""

import os
import pty
import re
import select
import signal
import sqlite3
import subprocess
import termios
import time
from contextlib import closing, contextmanager

import pytest

ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT x FROM n WHERE x = 2"
ERASE = b"\r\x1b[K"
PROGRESS = re.compile(rb"\r\x1b\[Kwhywait: ([a-z ]+)(?:, \d+%)? \(\d+ s\)\r")
PATIENCE_S = 120


class Terminal:
    def __init__(self):
        self.screen, self.line = pty.openpty()
        self.shown = b""

    def hold_output(self, held):
        """As Ctrl-S does. Whoever writes then stays where it is."""
        termios.tcflow(self.line, termios.TCOOFF if held else termios.TCOON)

    def read_until(self, pattern):
        while not re.search(pattern, self.shown):
            assert select.select([self.screen], [], [], PATIENCE_S)[0]
            self.shown += os.read(self.screen, 65536)

    def everything(self, process):
        """All that was shown until the process ended."""
        while process.poll() is None:
            if select.select([self.screen], [], [], 0.01)[0]:
                self.shown += os.read(self.screen, 65536)
        os.write(self.line, b"\0")
        self.read_until(b"\0")
        return self.shown[:-1]


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.screen)
    os.close(terminal.line)


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def heed_signals():
    """A shell's background jobs, and nohup's, inherit ignoring them."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def start(whywait, terminal, scratch):
    @contextmanager
    def started(*arguments, stdout=subprocess.DEVNULL, stderr=terminal.line, **variables):
        defaults = {"TERM": "xterm", "TMPDIR": str(scratch), "WHYWAIT_PROGRESS_MS": "0"}
        with subprocess.Popen(
            [whywait.binary, *arguments],
            stdout=stdout,
            stderr=stderr,
            env={**os.environ, **defaults, **variables},
            preexec_fn=heed_signals,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return started


@pytest.fixture
def unfinished(trace, edit):
    edit("DELETE FROM capture WHERE key = 'finished'")
    return trace


def wait_for(folder, pattern):
    deadline = time.monotonic() + PATIENCE_S
    while not list(folder.glob(pattern)):
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("command", "doing"),
    [
        ("report --from 1ms", "making the report"),
        ("path", "listing the path"),
        ("requests", "profiling the requests"),
        ("locks", "counting waits for locks"),
        ("whatif", "replaying"),
        ("export --format perfetto", "exporting"),
        ("diff AGAIN", "comparing"),
    ],
)
def test_progress_is_shown_and_then_erased(start, terminal, trace, command, doing):
    name, *rest = (trace if word == "AGAIN" else word for word in command.split())
    with start(name, trace, *rest) as process:
        shown = terminal.everything(process)
    assert process.returncode == 0
    assert PROGRESS.match(shown)[1].decode() == doing
    assert shown.endswith(ERASE)
    assert PROGRESS.sub(b"", shown).replace(ERASE, b"") == b""


def test_results_never_share_a_line_with_progress(whywait, start, terminal, trace):
    with start("path", trace, stdout=terminal.line) as process:
        shown = terminal.everything(process)
    assert PROGRESS.match(shown)
    erased = re.sub(b"(?:" + PROGRESS.pattern + b")+" + re.escape(ERASE), b"", shown)
    assert erased.decode().replace("\r\n", "\n") == whywait.text("path", trace)


@pytest.mark.parametrize("variables", [{"WHYWAIT_PROGRESS_MS": "3600000"}, {"TERM": "dumb"}])
def test_short_work_and_dumb_terminals_get_none(start, terminal, unfinished, variables):
    with start("report", unfinished, **variables) as process:
        assert (terminal.everything(process), process.returncode) == (b"", 0)


def test_whoever_waited_for_an_unfinished_trace_is_told_how_not_to(start, terminal, unfinished):
    with start("report", unfinished) as process:
        assert b"`whywait finish` does that once" in terminal.everything(process)


def test_a_pipe_gets_none(start, unfinished):
    with start("report", unfinished, stderr=subprocess.PIPE) as process:
        assert (process.communicate()[1], process.returncode) == (b"", 0)


def test_an_endless_query_shows_itself_and_can_be_stopped(start, terminal, unfinished, scratch):
    with start("sql", unfinished, ENDLESS, WHYWAIT_PROGRESS_MS="") as process:
        terminal.read_until(b"running the query")
        process.send_signal(signal.SIGINT)
        assert terminal.everything(process).endswith(ERASE)
    assert process.returncode == -signal.SIGINT
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE])
def test_an_interrupted_finish_leaves_only_the_trace(start, terminal, unfinished, scratch, number):
    recorded = unfinished.read_bytes()
    terminal.hold_output(True)
    with start("report", unfinished) as process:
        wait_for(scratch, "*/trace.db.??????")
        process.send_signal(number)
        terminal.hold_output(False)
        terminal.everything(process)
    assert process.returncode == -number
    assert not list(scratch.iterdir())
    assert unfinished.read_bytes() == recorded


def test_finish_keeps_links_and_modes_and_is_done_once(whywait, unfinished, scratch):
    link = scratch / "link"
    link.symlink_to(unfinished)
    unfinished.chmod(0o640)
    assert whywait.text("finish", link) == ""
    finished = unfinished.stat()
    assert (link.is_symlink(), finished.st_mode & 0o777) == (True, 0o640)
    with closing(sqlite3.connect(unfinished)) as db:
        assert db.execute("SELECT value FROM capture WHERE key = 'finished'").fetchall() == [(1,)]
    whywait.text("finish", unfinished)
    assert unfinished.stat().st_ino == finished.st_ino


def test_an_interrupted_export_keeps_the_earlier_one(start, terminal, trace, scratch):
    output = scratch / "dag.json"
    output.write_text("earlier")
    terminal.hold_output(True)
    with start("export", trace, "--format", "dag", "-o", output) as process:
        wait_for(scratch, "dag.json.??????")
        process.terminate()
        terminal.hold_output(False)
        terminal.everything(process)
    assert process.returncode == -signal.SIGTERM
    assert (list(scratch.iterdir()), output.read_text()) == ([output], "earlier")


def test_an_export_keeps_a_file_s_mode_and_links(whywait, trace, scratch):
    private, link, new = scratch / "private", scratch / "link", scratch / "new"
    private.touch(0o600)
    link.symlink_to("private")
    for output in private, link, new:
        whywait.text("export", trace, "--format", "dot", "-o", output, umask=0o022)
        assert output.read_text().startswith("digraph")
    assert link.is_symlink()
    assert [file.stat().st_mode & 0o777 for file in (private, new)] == [0o600, 0o644]
    assert len(list(scratch.iterdir())) == 3
