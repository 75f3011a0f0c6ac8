"""Traces that lie where their reader cannot write."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def shelf():
    """Unlike pytest's own folders, it is open to other users."""
    with tempfile.TemporaryDirectory(prefix="my traces ") as name:
        yield Path(name)


def leave_unfinished(path):
    """With a journal, as a recorder that is killed in the middle of a commit does."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "DELETE FROM capture WHERE key = 'finished'; PRAGMA cache_size = 1; BEGIN;"
            "UPDATE _actors SET name = 'uncommitted', command = zeroblob(99999);"
        )
        files = {file: file.read_bytes() for file in path.parent.glob(f"{path.name}*")}
    assert len(files) == 2 and b"uncommitted" in files[path]
    for file, contents in files.items():
        file.write_bytes(contents)


def leave_in_wal_mode(path):
    """As some database browsers do."""
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",)


@pytest.mark.parametrize("change", [None, leave_unfinished, leave_in_wal_mode])
def test_a_user_reads_a_trace_in_a_read_only_folder(whywait, trace, shelf, change):
    path = Path(shutil.copy(trace, shelf))
    if change:
        change(path)
    command = [*([] if os.geteuid() else AS_NOBODY), shutil.copy(whywait.binary, shelf)]
    for file in (*shelf.iterdir(), shelf):
        file.chmod(0o555)
    before = {file: file.stat().st_mtime_ns for file in shelf.iterdir()}
    query = "SELECT name FROM _actors WHERE id = 1"
    for words in (["export", path, "--format", "dag"], ["sql", path, query, "--csv"]):
        result = subprocess.run([*command, *words], capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == whywait.text("sql", trace, query, "--csv")
    assert {file: file.stat().st_mtime_ns for file in shelf.iterdir()} == before


def test_finish_keeps_only_what_was_committed(whywait, trace):
    query = "SELECT name FROM _actors WHERE id = 1"
    leave_unfinished(trace)
    whywait.text("finish", trace)
    assert list(trace.parent.iterdir()) == [trace]
    with closing(sqlite3.connect(trace)) as database:
        assert database.execute(query).fetchall() == [("checkout",)]


def test_the_parent_of_a_linked_folder_is_its_real_one(whywait, trace, edit, tmp_path):
    (tmp_path / "real/below").mkdir(parents=True)
    shutil.copy(trace, tmp_path / "real")
    edit("UPDATE _actors SET name = 'a namesake file'")
    link = tmp_path / "link"
    link.symlink_to("real/below")
    words = ["sql", f"../{trace.name}", "SELECT name FROM actors WHERE id = 1"]
    assert "checkout" in whywait.text(*words, cwd=link, env=os.environ | {"PWD": str(link)})
