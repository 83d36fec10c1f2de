"""Creates the stream ORDERS with three replicas, as soon as the servers can."""

import itertools
import json
import socket
import time


def call(verb: str, body: str) -> str | None:
    """Returns what went wrong."""
    request = f"PUB $JS.API.STREAM.{verb}.ORDERS answer {len(body)}\r\n{body}\r\n"
    try:
        with socket.create_connection(("nats", 4222), timeout=2) as server:
            server.sendall(f"CONNECT {{}}\r\nSUB answer 1\r\n{request}".encode())
            for line in server.makefile():
                if line.startswith("{"):
                    return line.strip() if "error" in json.loads(line) else None
    except OSError as error:
        return str(error)
    return "the server closed the connection"


STREAM = json.dumps({"name": "ORDERS", "subjects": ["orders"], "num_replicas": 3})

for attempt in itertools.count(1):
    problem = call("CREATE", STREAM)
    if problem is None:
        break
    print(problem, flush=True)
    # A request that meets the servers' first election may leave a stream that is half made.
    if attempt % 10 == 0:
        call("DELETE", "")
    time.sleep(0.5)
