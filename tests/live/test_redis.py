"""Debian's Redis: a fast command that arrives while a slow one runs."""

import time
from datetime import datetime
from types import SimpleNamespace

import pytest
from harness import MS, SCALE, WHYWAIT, run, succeed
from servers import (
    connect,
    document,
    free_port,
    group_at,
    is_listening,
    recorded,
    share,
    unknown_share,
)

FAST_COMMANDS = 200
# Computes for this many microseconds.
SLOW_SCRIPT = (
    "local function now() local t = redis.call('time') return t[1] * 1e6 + t[2] end "
    "local last = now() + ARGV[1] "
    "while now() < last do for i = 1, 1e5 do end end return 1"
)


def ask(connection, command):
    """The monotonic times around one command."""
    sent = time.monotonic_ns()
    connection.sendall(command)
    assert connection.recv(4096)[:1] in b"+:$"
    return SimpleNamespace(sent=sent, answered=time.monotonic_ns())


@pytest.fixture(scope="module", params=["launched", "attached"])
def redis(request, folder):
    port, path = free_port(), folder / f"{request.param}.sock"
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--unixsocket", path]
    command += ["--dir", folder, "--save", "", "--logfile", "redis.log"]
    file = folder / f"{request.param}.db"
    with (
        recorded(request.param, file, command, lambda: is_listening(port)) as recording,
        connect(port) as slow,
        connect(port) as fast,
        connect(path) as local,
    ):
        for connection in [slow, *[fast, local] * FAST_COMMANDS]:
            ask(connection, b"GET key\r\n")
        slow.sendall(f'EVAL "{SLOW_SCRIPT}" 0 {500_000 * SCALE}\r\n'.encode())
        time.sleep(0.1 * SCALE)
        local.sendall(b"GET key\r\n")
        victim = ask(fast, b"GET key\r\n")
        assert local.recv(4096) == b"$-1\r\n"
        assert slow.recv(4096) == b":1\r\n"
    return SimpleNamespace(how=request.param, trace=recording.trace, port=port, victim=victim)


def slow_and_fast(redis):
    query = "SELECT * FROM requests WHERE name GLOB ? ORDER BY id"
    return redis.trace.rows(query, f"*:{redis.port}")[-2:]


def test_every_command_is_one_request_of_its_address(redis):
    tcp, unix = group_at(redis.trace, f":{redis.port}"), group_at(redis.trace, ".sock")
    assert tcp.name == f"redis-server on 127.0.0.1:{redis.port}"
    assert (tcp.count, tcp.overlapped) == (FAST_COMMANDS + 3, 0)
    assert (unix.count, unix.overlapped) == (FAST_COMMANDS + 1, 0)
    assert unknown_share(redis.trace, tcp) < 0.02


def test_the_fast_command_is_queued_behind_the_slow_one(redis):
    slow, fast = slow_and_fast(redis)
    assert fast.queued_ns > 0.5 * fast.dur_ns
    start_ns = fast.start_ns + redis.trace.capture["start_monotonic_ns"]
    assert redis.victim.sent < start_ns < start_ns + fast.dur_ns < redis.victim.answered

    def is_behind_slow(step):
        causes, served = [via.cause for via in step.via], [via.request for via in step.serving]
        return causes == ["queue"] and served == [slow.id] and step.state in ("running", "ready")

    assert share(redis.trace.path("--request", fast.id), is_behind_slow) > 0.5
    report = document("report", redis.trace, "--request", fast.id)
    assert f"while it served request {slow.id}, and the request waited to be read" in report.summary


def test_an_outsider_s_queueing_on_a_unix_socket_is_counted_or_said_to_be_unseen(redis):
    last = redis.trace.rows("SELECT * FROM requests WHERE name GLOB '*.sock' ORDER BY id")[-1]
    slow, _ = slow_and_fast(redis)
    if tuple(map(int, redis.trace.capture["kernel"].split(".")[:2])) >= (6, 3):
        assert last.start_ns < slow.start_ns + slow.dur_ns < last.start_ns + last.dur_ns + MS
    else:
        assert last.queued_ns is None


def test_slow_requests_are_contrasted_with_typical_ones(redis):
    group = group_at(redis.trace, f":{redis.port}")
    assert group.slow.count == 2
    assert group.typical.mean_ns < group.slow.mean_ns / 20
    assert any(part.via == "queue" and "redis-server" in part.text for part in group.slow.parts[:3])
    assert group.contrast in succeed(WHYWAIT, "requests", redis.trace.file)
    assert f"{group.name}: {group.count} requests" in succeed(WHYWAIT, "report", redis.trace.file)


def test_an_attached_server_s_subject_is_its_slowest_request(redis):
    slow, _ = slow_and_fast(redis)
    expected = slow.id if redis.how == "attached" else None
    assert document("report", redis.trace).subject.request == expected


def test_a_time_from_a_log_finds_the_request(redis):
    slow, _ = slow_and_fast(redis)
    start_ns = slow.start_ns + slow.dur_ns // 2
    moment = datetime.fromtimestamp((redis.trace.capture["start_unix_ns"] + start_ns) / 1e9)
    line = f"1:M {moment:%d %b %Y %H:%M:%S.%f} * Slow script detected"
    report = document("report", redis.trace, "--from", line)
    assert abs(report.subject.start_ns - start_ns) < MS
    assert f"--request {slow.id}" in report.requests[0].text


def test_a_request_that_is_not_there_is_refused(redis):
    for which, status, reason in [
        ("99999", 1, "there is no request 99999"),
        ("p101", 2, "is not a request"),
        ("p99@redis", 1, "fits several groups"),
        ("p99@memcached", 1, f"redis-server on 127.0.0.1:{redis.port}"),
    ]:
        result = run(WHYWAIT, "path", redis.trace.file, "--request", which)
        assert (result.returncode, result.stdout) == (status, "")
        assert reason in result.stderr
