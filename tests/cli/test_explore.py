"""The routes behind the viewer's search, details, SQL console and HTML file."""

import json
import re
import socket
import time
from urllib.parse import urlencode

import pytest

ENDLESS = "with recursive c(n) as (select 1 union all select n from c) select count(*) from c"


def rows(client, sql):
    return client.document("query", sql=sql)["rows"]


def longest_stay(client, name):
    boxes = [box for box in client.graph()["boxes"] if box["name"] == name]
    return max(boxes, key=lambda box: box["dur_ns"])["longest"]


def waiters_of(client, stay):
    interval = {"from": stay["start_ns"], "to": stay["end_ns"]}
    document = client.document("waiters", actor=stay["actor"]["id"], **interval)
    assert document["complete"]
    return {
        waiter["actor"]["name"]: waiter
        for waiter in document["waiters"]
        if waiter["state"] == "waiting" and not waiter["idle"]
    }


def test_the_slow_call_is_awaited_by_its_client_and_through_it(client):
    stay = longest_stay(client, "pricing-svc")
    waiters = waiters_of(client, stay)
    whole = stay["end_ns"] - stay["start_ns"]
    assert waiters["pricing"]["cause"] == "socket"
    assert waiters["pricing"]["site"].startswith("call_service")
    assert 0.95 * whole < waiters["pricing"]["dur_ns"] <= whole
    # It joined two faster calls first.
    assert waiters["checkout"]["cause"] == "join"
    assert 0.5 * whole < waiters["checkout"]["dur_ns"] < 0.9 * whole
    assert not {"cart", "stock", "cart-svc", "payment-svc"} & waiters.keys()


def test_every_node_is_a_segment_and_a_subject(client):
    nodes = rows(client, "select id, actor_id, start_ns, end_ns, state from nodes where id % 7 = 0")
    assert {state for *_, state in nodes} >= {"running", "ready", "waiting"}
    for node, actor, start, end, state in nodes:
        for at in start, end - 1:
            segment = client.document("segment", actor=actor, at=at)["segment"]
            assert (segment["start_ns"], segment["end_ns"], segment["state"]) == (start, end, state)
        subject = client.graph(node=node)["report"]["subject"]
        assert (subject["actor"]["id"], subject["start_ns"], subject["end_ns"]) == (
            actor,
            start,
            end,
        )


def test_an_actor_has_ancestors_even_when_it_is_not_alive(client):
    document = client.document("segment", actor="cart", at="1000s")
    assert document["segment"] is None
    assert document["spawned_by"][0]["actor"]["name"] == "checkout"


def test_search_takes_text_as_it_is_typed(client):
    def names(text):
        return [match["actor"]["name"] for match in client.document("search", q=text)["actors"]]

    assert names(" CART ") == ["cart", "cart-svc"]
    ((tid,),) = rows(client, "select tid from actors where name = 'stock'")
    assert names(tid)[0] == "stock"
    assert names("%") == names("' or 1 --") == []


def test_columns_say_what_their_ids_name(client):
    sql = """select w.id, w.waker_id as who, a.id as "whom", w.dur_ns, c.id
             from waits w join actors a on a.id = w.actor_id join causes c on c.name = w.cause"""
    document = client.document("query", sql=sql)
    kinds = [column["refers_to"] for column in document["columns"]]
    assert (kinds[0], *kinds[2:]) == ("node", "actor", None, None)
    assert {row[2] for row in document["rows"]} <= {actor["id"] for actor in document["actors"]}


def test_values_survive_json(client):
    sql = "select null, 1.5, 9007199254740993, x'00ff', 9e999, cast(x'ff' as text), -3, '1'"
    assert rows(client, sql) == [[None, 1.5, "9007199254740993", "00ff", "Inf", "\ufffd", -3, "1"]]


def test_json_is_cut_at_a_limit_and_csv_is_whole(client, whywait, trace, hostile_name):
    sql = "select a.name, n.id from actors a, nodes n"
    document = client.document("query", sql=sql)
    assert (len(document["rows"]), document["more"]) == (1000, True)
    assert not client.document("query", sql="select 1", limit=1)["more"]
    assert client.document("query", sql="select zeroblob(3e6) from nodes")["more"]
    response, body = client.get("/api/query.csv", sql=sql)
    assert response.getheader("Content-Type").startswith("text/csv")
    assert body.decode() == whywait.text("sql", trace, "--csv", sql)
    assert "\"'=1+" in body.decode()


@pytest.mark.parametrize("route", ["query", "query.csv"])
@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("delete from capture", "read-only"),
        ("attach ':memory:' as other", "read-only"),
        ("select nothing_here", "no such column"),
        ("select abs(-9223372036854775807 - 1)", "overflow"),
    ],
)
def test_a_bad_query_is_the_askers_fault(client, route, sql, reason):
    response, body = client.get(f"/api/{route}", sql=sql)
    assert response.status == 400
    assert reason in json.loads(body)["error"]


def test_an_endless_query_ends_at_its_deadline(client):
    response, body = client.get("/api/query", sql=ENDLESS, seconds=1)
    assert response.status == 400
    assert "more than 1 s" in json.loads(body)["error"]


def test_an_endless_query_ends_when_its_asker_leaves(client):
    query = urlencode({"token": client.token, "sql": ENDLESS, "seconds": 120})
    with socket.create_connection((client.url.hostname, client.url.port), timeout=30) as asker:
        asker.sendall(f"GET /api/query?{query} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        time.sleep(0.1)
        asker.shutdown(socket.SHUT_WR)
        assert b" 400 " in asker.makefile("rb").readline()


def test_the_html_file_holds_its_subject_as_data(client, whywait, trace, edit):
    name = "</script><!--<script></body>"
    edit("UPDATE _actors SET name = ? WHERE name = 'cart-svc'", name)
    page = whywait.text("export", trace, "--format", "html", "--actor", "cart")
    assert page == client.get("/api/page.html", actor="cart")[1].decode()
    assert name not in page
    assert client.token not in page
    first, *unfolded = json.loads(re.search('id="documents">(.*?)</script>', page)[1])["graphs"]
    assert first["graph"] == client.graph(actor="cart")
    assert name in [box["name"] for box in first["graph"]["boxes"]]
    assert unfolded
    assert all(entry["graph"] == client.graph(**entry["view"]) for entry in unfolded)
