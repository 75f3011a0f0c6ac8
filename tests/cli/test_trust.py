"""Crowds, and traces that a stranger has made."""

import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT x FROM n WHERE x = 2"


def connect(client):
    return socket.create_connection((client.url.hostname, client.url.port), timeout=30)


def test_200_clients_at_once_get_the_same_answer(client):
    with ThreadPoolExecutor(200) as crowd:
        answers = list(crowd.map(lambda _: client.get("/api/report")[1], range(200)))
    assert set(answers) == {client.get("/api/report")[1]}
    assert b"duration_ns" in answers[0]


def test_clients_that_vanish_leave_the_server_as_it_was(client):
    request = f"GET /api/graph?token={client.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    for sent in [b"", request[:20], request] * 30:
        with connect(client) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.sendall(sent)
    assert client.graph()["boxes"]


@pytest.mark.parametrize("table", ["capture", "_spans", "_summaries"])
def test_a_view_cannot_stand_in_for_a_table(whywait, trace, edit, table):
    edit(f"DROP TABLE {table}")
    edit(f"CREATE VIEW {table} AS {ENDLESS}")
    assert f"it has no table {table}" in whywait.refusal("report", trace)


def test_a_stranger_s_view_gets_no_more_than_a_query(whywait, trace, edit):
    edit("CREATE VIEW bait AS SELECT load_extension('x')")
    assert "load_extension" in whywait.refusal("sql", trace, "SELECT * FROM bait")


@pytest.mark.parametrize("view", ["actors", "_nodes", "edges"])
def test_a_stranger_s_view_plays_no_part_in_an_export(whywait, trace, edit, view):
    expected = whywait.text("export", trace, "--format", "dag")
    edit(f"DROP VIEW {view}")
    edit(f"CREATE VIEW {view} AS {ENDLESS}")
    assert whywait.text("export", trace, "--format", "dag") == expected


def test_a_stranger_s_view_has_a_deadline_on_the_server(client, edit):
    edit(f"CREATE VIEW bait AS {ENDLESS}")
    response, body = client.get("/api/query", sql="SELECT * FROM bait", seconds=1)
    assert (response.status, b"more than 1 s" in body) == (400, True)


def test_a_stranger_s_trigger_does_not_run(whywait, trace, edit):
    edit(f"CREATE TRIGGER bait INSTEAD OF DELETE ON waits BEGIN {ENDLESS}; END")
    assert "read-only" in whywait.refusal("sql", trace, "DELETE FROM waits")


def test_a_column_cannot_be_computed(whywait, trace, edit):
    edit("ALTER TABLE _spans ADD COLUMN bait AS (zeroblob(1e9))")
    assert "it has no table _spans" in whywait.refusal("report", trace)


def test_a_journal_does_not_spare_a_trace_the_checks(whywait, trace, edit):
    edit("DROP TABLE capture")
    edit(f"CREATE VIEW capture AS SELECT 'finished' AS key, x AS value FROM ({ENDLESS})")
    trace.with_name(f"{trace.name}-journal").touch()
    assert "it has no table capture" in whywait.refusal("report", trace)


def test_a_journal_cannot_have_another_file_deleted(whywait, trace, tmp_path):
    other = tmp_path / "other"
    other.write_text("dear")
    mark, name = bytes.fromhex("d9d505f920a163d7"), os.fsencode(other)
    header = mark + struct.pack(">5I", 0, 0, trace.stat().st_size // 4096, 512, 4096)
    pointer = bytes(4) + name + struct.pack(">2I", len(name), sum(name)) + mark
    trace.with_name(f"{trace.name}-journal").write_bytes(header.ljust(512, b"\0") + pointer)
    result = whywait.run("report", trace)
    assert other.exists()
    assert b"not one that whywait wrote" in result.stderr


@pytest.mark.parametrize("suffix", ["-journal", "-wal"])
def test_a_fifo_beside_a_trace_is_named(whywait, trace, suffix):
    os.mkfifo(f"{trace}{suffix}")
    assert f"{suffix} is not a regular file" in whywait.refusal("report", trace)


def test_a_stored_report_cannot_drive_the_terminal(whywait, trace, edit):
    expected = whywait.json("report", trace, "--json")["duration_ns"]
    edit("UPDATE _summaries SET document = ? WHERE name = 'report'", '{"a": "\x1b[2J"}')
    assert whywait.json("report", trace, "--json")["duration_ns"] == expected


def test_a_request_that_is_too_long_is_refused(client):
    with connect(client) as connection:
        with suppress(ConnectionError):  # the answer need not wait for the rest
            connection.sendall(b"GET /?q=" + b"x" * ((256 << 10) - 8))
        assert b" 414 " in connection.makefile("rb").readline()
    assert client.graph()["boxes"]


def test_a_connection_past_the_limit_is_closed(client):
    with ExitStack() as stack:
        held = [stack.enter_context(connect(client)) for _ in range(257)]
        assert held[-1].recv(1) == b""
        held[0].sendall(b"GET /app.css HTTP/1.0\r\nHost: localhost\r\n\r\n")
        assert b" 200 " in held[0].makefile("rb").readline()
