"""The API. /healthz speaks for the process, /health for a write to each store, and /relay for a call to the API's Service."""

import contextlib
import json
import os
import signal
import socketserver
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from cql import Consistency
from health import Health
from relay import Relay

QUIET_SECONDS = 1.5
# With the preStop hook, just within the pod's grace period.
LONGEST_DRAIN_SECONDS = 10


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, health: Health, relay: Relay) -> None:
        super().__init__(("", 8080), Handler)
        self.health = health
        self.relay = relay
        self.stopping = threading.Event()
        self.called = threading.Event()


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Buffered, so that an answer is one packet.
    wbufsize = -1
    # Frees the thread of a client that vanished with its node.
    timeout = 300

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        if not self.headers.get("User-Agent", "").startswith("kube-probe"):
            self.server.called.set()
        match self.path.partition("?")[0]:
            case "/healthz":
                self._answer(HTTPStatus.OK, {})
            case "/health":
                self._report(self.server.health.problems())
            case "/relay":
                self._report(self.server.relay.problems())
            case _:
                self._answer(HTTPStatus.NOT_FOUND, {})

    def log_message(self, format: str, *args: object) -> None:
        """A line for each probe would bury everything else."""

    def _report(self, problems: dict[str, str]) -> None:
        status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        self._answer(status, problems)

    def _answer(self, status: HTTPStatus, problems: dict[str, str]) -> None:
        body = json.dumps({"status": status.phrase, **problems}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if self.server.stopping.is_set():
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    health = Health(
        Consistency[os.environ["HEALTH_CONSISTENCY"]],
        int(os.environ["STREAM_REPLICAS"]),
    )
    server = Server(health, Relay(patient="POOL_NEVER_TIMES_OUT" in os.environ))
    for work in (server.serve_forever, health.keep_stream):
        threading.Thread(target=work, daemon=True).start()
    print("serving on port 8080")

    signal.sigwait({signal.SIGTERM})
    # Kept-alive clients are now told to leave. A busy node's kube-proxy may outlast the preStop hook
    # and go on sending new ones, so only silence shows that it is safe to go.
    server.stopping.set()
    deadline = time.monotonic() + LONGEST_DRAIN_SECONDS
    server.called.clear()
    while server.called.wait(QUIET_SECONDS) and time.monotonic() < deadline:
        server.called.clear()


if __name__ == "__main__":
    main()
