import json
import signal
import socket
import subprocess

import pytest


def test_the_page_needs_the_token(client):
    assert client.url.hostname == "127.0.0.1"
    response, _ = client.get("/")
    assert response.status == 200
    assert "default-src 'self'" in response.getheader("Content-Security-Policy")
    cookie = {"Cookie": response.getheader("Set-Cookie").split(";")[0]}
    for route in "/", "/api/graph":
        assert client.get(route, token="0" * len(client.token))[0].status == 403
        assert client.get(route, cookie, token="")[0].status == 200


@pytest.mark.parametrize("header", [{"Host": "other.example"}, {"Origin": "http://other.example"}])
def test_other_sites_are_refused(client, header):
    assert client.get("/api/graph", header)[0].status == 403


def test_the_server_and_the_terminal_agree(client, whywait, trace):
    served = json.loads(client.get("/api/report", actor="cart")[1])
    assert served == whywait.json("report", trace, "--actor", "cart", "--json")


def test_every_box_unfolds_down_to_single_steps(client):
    def leaves(view, depth):
        assert depth < 5
        for box in client.graph(**view)["boxes"]:
            if box["critical"]:
                yield from leaves(box["unfold"], depth + 1) if box["unfold"] else [box]

    steps = list(leaves({}, 0))
    assert sum(step["dur_ns"] for step in steps) == client.graph()["report"]["duration_ns"]
    assert all(step["activities"][0]["count"] == len(step["activities"]) == 1 for step in steps)


def test_a_branch_unfolds_into_its_own_path(client):
    (cart,) = (box for box in client.graph()["boxes"] if box["name"] == "cart")
    longest = max(client.graph(**cart["unfold"])["boxes"], key=lambda box: box["dur_ns"])
    assert (longest["name"], longest["critical"]) == ("cart-svc", True)


@pytest.mark.parametrize(
    ("route", "parameters", "status"),
    [
        ("/api/graph", {"actor": "nobody"}, 400),
        ("/api/graph", {"from": "soon"}, 400),
        ("/api/graph", {"walk_from": 9, "walk_to": 3}, 400),
        ("/api/graph", {"node": 10**12}, 400),
        ("/api/page.html", {"actor": "nobody"}, 400),
        ("/api/search", {"q": " "}, 400),
        ("/api/segment", {"at": 0}, 400),
        ("/api/waiters", {"actor": "cart", "from": 9, "to": 3}, 400),
        ("/api/query", {}, 400),
        ("/api/query", {"sql": "select 1", "limit": 0}, 400),
        ("/api/diff", {}, 400),
        ("/api/whatif", {"speedup": "50%@actor:nobody"}, 400),
        ("/api/whatif", {"speedup": "fast"}, 400),
        ("/api/nothing", {}, 404),
    ],
)
def test_a_bad_request_is_explained(client, route, parameters, status):
    response, body = client.get(route, **parameters)
    assert response.status == status
    assert json.loads(body)["error"]


def test_the_server_and_the_terminal_predict_the_same(client, whywait, trace):
    speedup = "50%@actor:pricing-svc"
    printed = whywait.json("whatif", trace, "--speedup", speedup, "--curve", "--json")
    assert client.document("whatif", speedup=speedup) == printed


def test_a_missing_baseline_is_named(whywait, trace):
    assert "absent.db" in whywait.refusal("serve", trace, "--baseline", "absent.db")


def test_a_port_in_use_is_named(whywait, trace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in whywait.refusal(
            "serve", trace, "--port", port
        )


def test_a_query_cannot_take_all_memory(client):
    columns = ", ".join(f"zeroblob({60_000_000 + i}) || ''" for i in range(20))
    response, body = client.get("/api/query", sql=f"select {columns}")
    assert (response.status, json.loads(body)["error"]) == (400, "out of memory")
    assert client.document("query", sql="select 1")["rows"] == [[1]]


def test_under_nohup_a_hangup_does_not_stop_the_server(whywait, trace):
    command = ["nohup", whywait.binary, "serve", trace, "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        server.stdout.readline()
        server.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            server.wait(0.2)
        server.terminate()
        assert server.wait(30) == 0
