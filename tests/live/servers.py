"""Starts unmodified servers on loopback, each with its own folder, and records them."""

import json
import os
import random
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from harness import PATIENCE_S, WHYWAIT, Trace, length, started, succeed, wait_until


def free_port():
    """Below those that the kernel hands out, so that no other connection takes it meanwhile."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.randrange(20000, 30000)))
            return probe.getsockname()[1]


def connect(address):
    """To a port on loopback, or to the path of a Unix socket."""
    if isinstance(address, int):
        return socket.create_connection(("127.0.0.1", address), PATIENCE_S)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE_S)
    connection.connect(str(address))
    return connection


def is_listening(port):
    try:
        connect(port).close()
    except ConnectionRefusedError:
        return False
    return True


@contextmanager
def running(*command, stop=signal.SIGTERM):
    """It is asked to stop, so that it takes its workers with it. It must not write much."""
    with started(*command) as server:
        try:
            yield server
        finally:
            server.send_signal(stop)
            server.wait(PATIENCE_S)


class Recording:
    def __init__(self, file):
        self.file = file

    def finish(self, recorder):
        output, errors = recorder.communicate(timeout=PATIENCE_S)
        assert recorder.returncode == 0, errors
        self.trace = Trace(self.file, output, errors)


@contextmanager
def attached(file, *pids, flags=()):
    recording = Recording(file)
    with started(WHYWAIT, "record", "-o", file, *flags, "-p", *pids) as recorder:
        while "press Ctrl-C" not in (line := recorder.stderr.readline()):
            assert line, "the recorder ended"
        yield recording
        recorder.send_signal(signal.SIGINT)
        recording.finish(recorder)


@contextmanager
def recorded(how, file, command, is_ready, stop=signal.SIGTERM, also=()):
    """Records a server, `launched` or `attached`, for as long as the block lasts."""
    if how == "attached":
        with running(*command, stop=stop) as server:
            wait_until(lambda: server.poll() is not None or is_ready())
            assert server.poll() is None, server.stderr.read()
            with attached(file, server.pid, *also) as recording:
                yield recording
        return
    recording = Recording(file)
    pid_file = file.with_suffix(".pid")
    announcing = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', pid_file]
    with started(WHYWAIT, "record", "-o", file, "--", *announcing, *command) as recorder:
        try:
            wait_until(lambda: recorder.poll() is not None or is_ready())
            assert recorder.poll() is None, recorder.stderr.read()
            yield recording
        finally:
            if recorder.poll() is None:
                os.kill(int(pid_file.read_text()), stop)
        recording.finish(recorder)


def succeeds(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, check=False).returncode == 0


def document(command, trace, *flags):
    text = succeed(WHYWAIT, command, trace.file, "--json", *flags)
    return json.loads(text, object_hook=lambda fields: SimpleNamespace(**fields))


def group_at(trace, address):
    (group,) = document("requests", trace, "--group", address).groups
    return group


def share(path, is_wanted):
    return length(filter(is_wanted, path.steps)) / (path.end_ns - path.start_ns)


def unknown_share(trace, group):
    """The largest of the mean request's, the slowest one's, and the default subject's."""
    paths = [trace.path(), trace.path("--request", f"slowest@{group.id}")]
    shares = [share(path, lambda step: step.state == "unknown") for path in paths]
    return max(group.all.unknown_ns / group.all.mean_ns, *shares)
