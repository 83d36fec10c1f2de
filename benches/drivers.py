"""Measures an agent's CPU time while it probes each kind's real server on loopback.

Prints a Markdown table, and fails if a probe fails or a driver takes over 5% of a core.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

RATE = 50
SECONDS = 10
LIMIT = 5.0
ORDERS = Path(__file__).resolve().parent.parent / "examples/orders/chart"

POSTGRES = (
    "--user=101 --entrypoint=sh --env=PATH=/usr/lib/postgresql/17/bin:/usr/bin:/bin "
    "ghcr.io/zalando/spilo-17:4.0-p2 -ec "
    "'initdb -N -D /tmp/d -U postgres; exec postgres -D /tmp/d -h 127.0.0.1 -k /tmp -p $0' {port}"
)
VALKEY = "--entrypoint=valkey-server valkey/valkey:8.1 --bind 127.0.0.1 --port {port}"
ETCD = (
    "quay.io/coreos/etcd:v3.5.16 etcd --data-dir /data --listen-peer-urls http://127.0.0.1:0 "
    "--listen-client-urls http://127.0.0.1:{port} --advertise-client-urls http://127.0.0.1:{port}"
)
APPLICATION = (
    f"--volume={shlex.quote(str(ORDERS))}:/program:ro --env=FOLDER=/tmp --env=TOKEN=none "
    "--env=HOST=127.0.0.1 --env=PORT={port} python:3.13-slim python3 /program/orders.py"
)

HTTP = {"method": "GET", "headers": {"x-token": {"Plain": "none"}}, "status": []}
METHODS = {"write": "PUT", "read": "GET", "delete": "DELETE"}
ROUTES = {name: {"method": method, "path": "/orders/{key}"} for name, method in METHODS.items()}
PLAIN = HTTP | {"path": "/healthz", "keep_alive": False}
WRITE = {"write": None}

# The row's name, the server, the kind, its settings as an agent takes them, and the work.
ROWS: list[tuple[str, str, str, dict[str, Any], object]] = [
    ("`http` requests, the baseline", APPLICATION, "http", PLAIN, "request"),
    ("`http` writes", APPLICATION, "http", PLAIN | {"routes": ROUTES}, WRITE),
    ("`postgres` writes", POSTGRES, "postgres", {"username": {"Plain": "postgres"}}, WRITE),
    (
        "`redis` writes",
        VALKEY,
        "redis",
        {"login": {}, "sentinel_login": {}, "database": 0, "wait": 0},
        WRITE,
    ),
    ("`etcd` writes", ETCD, "etcd", {"login": {}}, WRITE),
    ("`grpc` requests", ETCD, "grpc", {"name": "", "headers": {}}, "request"),
    ("`tcp` requests", ETCD, "tcp", {}, "request"),
]


@contextmanager
def server(arguments: str) -> Iterator[int]:
    """Runs a container, and gives its port once that is open."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [word.replace("{port}", str(port)) for word in shlex.split(arguments)]
    run = ["docker", "run", "--detach", "--network=host", *words]
    container = subprocess.check_output(run, text=True).strip()
    try:
        for _ in range(300):
            with socket.socket() as trial:
                if trial.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield port
    finally:
        subprocess.check_output(["docker", "rm", "--force", container])


def call(port: int, request: object) -> Any:
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(json.dumps(request).encode() + b"\n")
        answer = json.loads(link.makefile().readline())
    return answer["Ok"] if "Ok" in answer else sys.exit(answer["Err"]["message"])


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(program: str, kind: str, settings: dict[str, Any], work: object) -> float:
    """Gives the percentage of a core."""
    target = {"kind": {kind: settings}, "rate": RATE, "timeout": {"secs": 2, "nanos": 0}}
    access = {"name": kind, "target": target, "secrets": [], "scratch": "zonefall_bench"}
    with subprocess.Popen([program, "agent", "--port", "0"], stdout=subprocess.PIPE) as agent:
        try:
            assert agent.stdout
            port = int(agent.stdout.readline().rsplit(b":", 1)[1])
            started = call(port, {"Start": {"traffic": 0, "access": access, "work": work}})
            before, began = cpu_seconds(agent.pid), time.monotonic()
            time.sleep(SECONDS)
            share = 100 * (cpu_seconds(agent.pid) - before) / (time.monotonic() - began)
            call(port, {"Stop": {"at": started["schedule"]["start"] + 1000 * SECONDS}})
            batches = call(port, {"Fetch": {"have": [], "notes": 0, "writers": []}})["probes"]
        finally:
            agent.kill()
    if len(batches) != 1 or batches[0].get("failures"):
        sys.exit(f"some probes of {kind} failed or were skipped")
    return share


def main(program: str) -> None:
    print("| Driver | CPU |\n| --- | ---: |")
    shares = []
    for name, arguments, kind, settings, work in ROWS:
        with server(arguments) as port:
            endpoint = {"endpoint": {"host": "127.0.0.1", "port": port}}
            shares.append(measure(program, kind, settings | endpoint, work))
        print(f"| {name} | {shares[-1]:.1f}% |", flush=True)
    if max(shares) > LIMIT:
        sys.exit(f"a driver takes over {LIMIT:.0f}% of a core")


if __name__ == "__main__":
    main(sys.argv[1])
