"""The throughput that servers lose while traced. Run it as root, through `./dev bench`.

Each server has one CPU and does the least that it can per request; its load comes from another.
The tracer may run anywhere, so on two CPUs its own work counts against the server too.
"""

import argparse
import functools
import os
import re
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measuring import ROOT, interleaved, spread, timed
from tracers import OURS, TRACERS, UNTRACED, Tracer, capture_value, chosen_tracers

SOURCES = ROOT / "tests/workloads"
CONNECTIONS = "50"
NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    keepalive_requests 1000000;
    server {{
        listen 127.0.0.1:{port};
        location / {{ root .; }}
    }}
}}
"""


def redis(port: int, folder: Path) -> list[str]:
    return ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]


def nginx(port: int, folder: Path) -> list[str]:
    (folder / "nginx.conf").write_text(NGINX.format(port=port))
    (folder / "ping").write_text("pong" * 256)
    return ["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]


def axum(port: int, folder: Path) -> list[str]:
    return [str(runpy.run_path(str(SOURCES / "tokio/build.py"))["program"]("server")), str(port)]


def aiohttp(port: int, folder: Path) -> list[str]:
    python = ROOT / ".cache/venv/bin/python"
    return [str(python), "-B", str(SOURCES / "asyncio/http_server.py"), str(port)]


def redis_load(port: int, seconds: int) -> list[str]:
    count = str(80_000 * seconds)
    return ["redis-benchmark", "-p", str(port), "-c", CONNECTIONS, "-n", count, "-t", "get"]


def http_load(port: int, seconds: int) -> list[str]:
    return ["wrk", "-t1", "-c", CONNECTIONS, f"-d{seconds}s", f"http://127.0.0.1:{port}/ping"]


@dataclass(frozen=True)
class Server:
    command: Callable[[int, Path], list[str]]
    load: Callable[[int, int], list[str]]


SERVERS = {
    "Redis": Server(redis, redis_load),
    "nginx": Server(nginx, http_load),
    "axum": Server(axum, http_load),
    "aiohttp": Server(aiohttp, http_load),
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def on_cpu(index: int, command: list[str]) -> list[str]:
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[index]), *command]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def answered(load: list[str]) -> tuple[int, float]:
    """How many requests, and how many a second."""
    output, _ = timed(on_cpu(-1, load))
    count = re.search(r"(\d+) requests (in|completed)", output)
    rate = re.search(r"Requests/sec: +([\d.]+)|([\d.]+) requests per second", output)
    if not count or not rate or "Non-2xx" in output:
        sys.exit(f"bench: {load[0]} was not answered:\n{output}")
    return int(count[1]), float(rate[1] or rate[2])


def cpu_us(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1000


@dataclass
class Run:
    rate: float
    server_us: float  # CPU time per request, which a hypervisor disturbs far less than the rate
    tracer_us: float
    lost_events: int | None
    estimate_us: float | None


def run(server: Server, tracer: Tracer, seconds: int, folder: Path) -> Run:
    port, trace, pid_file, log = free_port(), folder / "trace", folder / "pid", folder / "log"
    announcing = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', str(pid_file)]
    command = tracer.command([*announcing, *on_cpu(0, server.command(port, folder))], trace)
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as launcher:
        while not is_listening(port):
            if launcher.poll() is not None:
                sys.exit(f"bench: the server did not start:\n{log.read_text()}")
            time.sleep(0.05)
        pids = int(pid_file.read_text()), launcher.pid
        try:
            time.sleep(0.3)  # for the tracer to finish with the start-up
            before = [cpu_us(pid) for pid in pids]
            count, rate = answered(server.load(port, seconds))
            own, other = ((cpu_us(pid) - us) / count for pid, us in zip(pids, before, strict=True))
        finally:
            os.kill(pids[0], signal.SIGTERM)
    lost = tracer.lost_events(trace) if tracer.lost_events else None
    is_ours = tracer is TRACERS[OURS]
    estimate = capture_value(trace, "overhead_ns") / 1000 / count if is_ours else None
    trace.unlink(missing_ok=True)
    return Run(rate, own, other, lost, estimate)


def print_table(title: str, runs: dict[str, list[Run]]) -> None:
    alone = runs.pop(UNTRACED)
    print(
        f"\nUntraced, {title} answers {spread([run.rate for run in alone])} requests a second,"
        f" with {spread([run.server_us for run in alone], 1)} µs of CPU time each."
    )
    row = "{:16}{:24}{:24}{:24}{}".format
    print(
        row("", "throughput lost, %", "µs added in the server", "µs in the tracer", "lost events")
    )
    for name, traced in runs.items():
        pairs = list(zip(traced, alone, strict=True))
        percent = spread([100 - 100 * run.rate / base.rate for run, base in pairs], 1)
        added = spread([run.server_us - base.server_us for run, base in pairs], 1)
        own = spread([run.tracer_us for run in traced], 1)
        lost = [run.lost_events for run in traced if run.lost_events is not None]
        print(row(name, percent, added, own, spread(lost) if lost else "-"), flush=True)
    if OURS in runs:
        estimates = [run.estimate_us or 0 for run in runs[OURS]]
        print(f"The traces' own estimate of the added time is {spread(estimates, 1)} µs.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--only", default="", help="the servers whose names contain this")
    parser.add_argument("--tracers", default="", help="parts of their names, with commas")
    options, _ = parser.parse_known_args()
    chosen = {name: each for name, each in SERVERS.items() if options.only.lower() in name.lower()}
    if options.rounds < 1 or options.seconds < 1 or not chosen:
        parser.error(f"give positive --rounds and --seconds, and --only one of {list(SERVERS)}")
    print(f"\nServers with {CONNECTIONS} connections; median (range) of {options.rounds} runs")
    for title, server in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            rivals = {
                name: functools.partial(run, server, tracer, options.seconds, Path(folder))
                for name, tracer in chosen_tracers(options.tracers).items()
            }
            print_table(title, interleaved(rivals, options.rounds))


if __name__ == "__main__":
    main()
