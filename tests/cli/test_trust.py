"""Crowds, and traces that a stranger has made."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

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
