"""Debian's nginx, proxying a slow upstream under wrk."""

import re
from types import SimpleNamespace

import pytest
from harness import MS, SCALE, WORKLOADS, is_in, started, succeed
from servers import document, free_port, group_at, is_listening, recorded, unknown_share

UPSTREAM_NS = 80 * MS * SCALE  # as in upstream.c
CONFIGURATION = """
daemon off;
worker_processes 2;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass http://127.0.0.1:{upstream}; }}
    }}
}}
"""


def load(port):
    """What wrk measured."""
    text = succeed("wrk", "-t1", "-c8", f"-d{2 * SCALE}s", "--latency", f"http://127.0.0.1:{port}/")
    assert "Non-2xx" not in text
    median, unit = re.search(r"50%\s+([\d.]+)(m?s)", text).groups()
    return SimpleNamespace(
        count=int(re.search(r"(\d+) requests in", text)[1]),
        median_ns=float(median) * (MS if unit == "ms" else 1000 * MS),
    )


@pytest.fixture(scope="module", params=["launched", "attached"])
def nginx(request, folder):
    """Launched, it is recorded alone. Attached, its upstream is recorded too."""
    with started(WORKLOADS / "upstream") as upstream:
        ports = {"port": free_port(), "upstream": int(upstream.stdout.readline().split()[1])}
        (folder / "nginx.conf").write_text(CONFIGURATION.format(**ports))
        command = ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
        file = folder / f"{request.param}.db"
        with recorded(
            request.param, file, command, lambda: is_listening(ports["port"]), also=[upstream.pid]
        ) as recording:
            wrk = load(ports["port"])
    return SimpleNamespace(how=request.param, trace=recording.trace, wrk=wrk, **ports)


def test_count_and_median_agree_with_wrk(nginx):
    group = group_at(nginx.trace, "nginx")
    assert group.name == f"nginx on 127.0.0.1:{nginx.port}"
    assert group.count == pytest.approx(nginx.wrk.count, rel=0.1)
    assert group.p50_ns == pytest.approx(nginx.wrk.median_ns, rel=0.1)
    assert group.overlapped == 0
    assert unknown_share(nginx.trace, group) < 0.02


def test_the_time_is_put_on_the_upstream(nginx):
    largest = group_at(nginx.trace, "nginx").all.parts[0]
    if nginx.how == "attached":
        assert largest.text.startswith("upstream slept on a timer")
    else:
        assert f"waited on a socket, for 127.0.0.1:{nginx.upstream}" in largest.text
    assert largest.mean_ns > 0.95 * UPSTREAM_NS


def test_each_request_is_tied_to_one_call(nginx):
    for which in ["p10", "p50", "p90"]:
        path = nginx.trace.path("--request", f"{which}@nginx")
        if nginx.how == "attached":
            calls = [s for s in path.steps if s.cause == "timer" and is_in(s, "look_up_price")]
        else:
            calls = [s for s in path.steps if f":{nginx.upstream} ->" in (s.resource or "")]
        assert max(call.end_ns - call.start_ns for call in calls) >= UPSTREAM_NS


def test_the_report_says_where_the_chain_leaves_the_capture(nginx):
    notes = document("report", nginx.trace, "--request", "p50@nginx").notes
    exits = [note.text for note in notes if note.kind == "beyond-capture"]
    assert any(f":{nginx.upstream};" in text for text in exits) == (nginx.how == "launched")
