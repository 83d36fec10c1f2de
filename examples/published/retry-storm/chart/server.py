"""Answers in the order of arrival, and cannot tell that a client has given up."""

import os
import signal
import socket
import time
from contextlib import suppress

# With a limit of 600m, that makes 400 requests a second on any machine.
CPU_SECONDS = 0.0015

signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
server = socket.create_server(("", 8080), backlog=4096)
while True:
    done = time.process_time() + CPU_SECONDS
    client, _ = server.accept()
    with client, suppress(OSError):
        client.settimeout(0.1)
        while time.process_time() < done:
            pass
        client.recv(4096)
        client.sendall(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")
