"""Creates the stream ORDERS with three replicas, as soon as the servers can."""

import json
import socket
import time


def create() -> bool:
    body = json.dumps({"name": "ORDERS", "subjects": ["orders"], "num_replicas": 3})
    request = f"PUB $JS.API.STREAM.CREATE.ORDERS answer {len(body)}\r\n{body}\r\n"
    with socket.create_connection(("nats", 4222), timeout=2) as server:
        server.sendall(f"CONNECT {{}}\r\nSUB answer 1\r\n{request}".encode())
        for line in server.makefile():
            if line.startswith("{"):
                return "error" not in json.loads(line)
    return False


while True:
    try:
        if create():
            break
    except OSError as error:
        print(error)
    time.sleep(0.5)
