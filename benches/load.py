"""Measures the requests for each second of CPU of an agent, vegeta and wrk, on kept connections.

Prints a Markdown table. Fails if the agent's record has a gap, or if it is not at least twice as
thrifty as vegeta and half as thrifty as wrk.
"""

import re
import resource
import statistics
import subprocess
import sys

from agents import measure, server

RATE = 10_000
SECONDS = 10
ROUNDS = 3
NGINX = (
    "shop:dev sh -ec 'echo \"daemon off; user nobody nogroup; pid /tmp/pid; events {} http { "
    "access_log off; keepalive_requests 100000000; "
    'server { listen 127.0.0.1:{port}; return 200 ok; } }" >/tmp/conf; '
    "mkdir -p /var/lib/nginx; exec nginx -e stderr -c /tmp/conf'"
)


def spend(command: list[str], given: bytes = b"") -> tuple[bytes, float]:
    """Gives a program's output and its CPU time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output(command, input=given)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def agent(program: str, port: int) -> float:
    settings = {"path": "/", "method": "GET", "headers": {}, "status": [], "keep_alive": True}
    endpoint = {"endpoint": {"host": "127.0.0.1", "port": port}}
    return RATE / measure(program, "http", settings | endpoint, "request", RATE, SECONDS)


def vegeta(port: int) -> float:
    attack = ["vegeta", "attack", f"-rate={RATE}", f"-duration={SECONDS}s", "-output=/dev/null"]
    return RATE * SECONDS / spend(attack, f"GET http://127.0.0.1:{port}/".encode())[1]


def wrk(port: int) -> float:
    """It has no rate, and sends as fast as it is answered."""
    output, cpu = spend(["wrk", "-t1", "-c10", f"-d{SECONDS}s", f"http://127.0.0.1:{port}/"])
    return int(re.findall(rb"(\d+) requests in", output)[0]) / cpu


def main(program: str) -> None:
    with server(NGINX) as port:
        rounds = [(agent(program, port), vegeta(port), wrk(port)) for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds)]
    print("| Program | Requests for each second of CPU |\n| --- | ---: |")
    for name, median in zip(["zonefall", "vegeta", "wrk"], medians):
        print(f"| {name} | {round(median, -2):,.0f} |")
    if medians[0] < max(2 * medians[1], medians[2] / 2):
        sys.exit("the agent takes too much CPU")


if __name__ == "__main__":
    main(sys.argv[1])
