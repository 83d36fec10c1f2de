"""The server's liveness probe, which the unsealer's container answers for it.

A leader whose disk is full can deadlock, and then passes its own health check for ever
(docs/hunt.md). It names no leader, though it can reach one.
"""

import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from clients import Json, bao

MEMBERS = "openbao-server-members.vault-system.svc.cluster.local."


def leadership(host: str) -> Json:
    """Empty if the server is sealed or silent."""
    try:
        return bao(host, "sys/leader", timeout=1)
    except OSError:
        return {}


def is_left_out() -> bool:
    """A restart would not help while there is no leader within reach."""
    if leadership("127.0.0.1").get("leader_address") != "":
        return False
    try:
        _, _, members = socket.gethostbyname_ex(MEMBERS)
    except OSError:
        return False
    return any(leadership(member).get("is_self") for member in members)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(500 if is_left_out() else 200)
        self.end_headers()


def serve() -> None:
    server = ThreadingHTTPServer(("", 8202), Handler)
    Thread(target=server.serve_forever, daemon=True).start()
