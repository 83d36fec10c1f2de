"""Servers in containers on loopback, and an agent that probes them."""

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


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def server(arguments: str, seed: str = "true") -> Iterator[int]:
    """Runs a container, and gives its port once that is open and `seed` has succeeded in it."""
    port, other = free_port(), free_port()

    def words(text: str) -> list[str]:
        return shlex.split(text.replace("{port}", str(port)).replace("{other}", str(other)))

    run = ["docker", "run", "--detach", "--network=host", *words(arguments)]
    container = subprocess.check_output(run, text=True).strip()
    try:
        for _ in range(400):
            with socket.socket() as trial:
                is_open = trial.connect_ex(("127.0.0.1", port)) == 0
            sow = ["timeout", "60", "docker", "exec", container, *words(seed)]
            if is_open and subprocess.run(sow, capture_output=True, check=False).returncode == 0:
                break
            time.sleep(0.2)
        else:
            subprocess.run(["docker", "logs", "--tail=20", container], check=False)
            sys.exit(f"this server did not start: {arguments}")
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


def measure(
    program: str, kind: str, settings: dict[str, Any], work: object, rate: int, seconds: int
) -> float:
    """Gives the agent's share of a core, while its record is fetched as a runner would.

    It exits if a probe fails or is missing.
    """
    target = {"kind": {kind: settings}, "rate": rate, "timeout": {"secs": 2, "nanos": 0}}
    secrets = [[{"Env": "TOKEN"}, "none"]]
    access = {"name": kind, "target": target, "secrets": secrets, "scratch": "zonefall_bench"}
    have = 0

    def fetch() -> None:
        nonlocal have
        for batch in call(port, {"Fetch": {"have": [have], "notes": 0, "writers": []}})["probes"]:
            if batch["first"] != have or batch.get("failures"):
                sys.exit(f"some probes of {kind} failed or were skipped")
            have += len(batch["latency_us"])

    with subprocess.Popen([program, "agent", "--port", "0"], stdout=subprocess.PIPE) as agent:
        try:
            assert agent.stdout
            port = int(agent.stdout.readline().rsplit(b":", 1)[1])
            started = call(port, {"Start": {"traffic": 0, "access": access, "work": work}})
            before, began = cpu_seconds(agent.pid), time.monotonic()
            while time.monotonic() < began + seconds:
                time.sleep(0.5)
                fetch()
            share = (cpu_seconds(agent.pid) - before) / (time.monotonic() - began)
            call(port, {"Stop": {"at": started["schedule"]["start"] + 1000 * seconds}})
            fetch()
        finally:
            agent.kill()
    if have < rate * seconds:
        sys.exit(f"{kind} made only {have} probes")
    return share
